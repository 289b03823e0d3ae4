package cli_test

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testcli"
)

const rows, columns = 12, 70

// onTerminal starts a command with both of its streams on a pseudo-terminal.
func onTerminal(t *testing.T, p *testcli.Project, args ...string) *testcli.Process {
	t.Helper()
	screen, device, err := pty.Open()
	require.NoError(t, err)
	defer func() { require.NoError(t, device.Close()) }()
	require.NoError(t, pty.Setsize(screen, &pty.Winsize{Rows: rows, Cols: columns}))
	return testcli.StartOn(t, p.Command(args...), device, screen)
}

var (
	erasure = regexp.MustCompile("\r\x1b\\[(\\d+)A\x1b\\[J")
	colour  = regexp.MustCompile("\x1b\\[\\d+m")
)

func TestTheLiveViewFitsTheTerminal(t *testing.T) {
	t.Parallel()
	p := newProject(t, `
flows:
  wide:
    stages:
      - id: shops
        for_each: 1..30
        inline: true
        run: "true"
      - id: approval
        wait: {event: approved, key: "`+strings.Repeat("long ", 30)+`"}
`)
	run := onTerminal(t, p, "run", "wide", "--id", "r").Says("30/30").Says("WAITING").Says("approved")
	for frame := range strings.SplitSeq(erasure.ReplaceAllString(colour.ReplaceAllString(run.Stdout(), ""), "\x00"), "\x00") {
		lines := strings.Split(frame, "\r\n")
		assert.LessOrEqual(t, len(lines), rows)
		for _, line := range lines {
			assert.Less(t, utf8.RuneCountInString(line), columns, line)
		}
	}
	p.Run(0, "send", "approved", "--key", strings.Repeat("long ", 30))
	run.Expect(0).Says("✓ approval")
	assert.Regexp(t, colour, run.Stdout())
	assert.NotContains(t, onTerminal(t, p.With("NO_COLOR=1"), "status", "r").Expect(0).Says("✓ approval").Stdout(), "\x1b")
}

func TestNoTextReachesTheTerminalUnescaped(t *testing.T) {
	t.Parallel()
	const hostile = "a\x1b]0;title\a\u009b\u202e\x7f$(b)'"
	p := newProject(t, `
inboxes:
  drop: {dir: in, ready: rename}
flows:
  loud:
    params: {text: null}
    env: {TEXT: "${{ params.text }}"}
    stages:
      - {id: held, wait: {event: go, key: "${{ params.text }}"}}
      - {id: shout, run: 'printf "%s\377\n" "$TEXT" >&2; exit 1'}
`)
	up := p.Up("--verbose")
	p.Write("in/"+hostile+".csv", "x")
	run := onTerminal(t, p, "run", "loud", "--id", "r", "--param", "text="+hostile).Says("WAITING")
	testcli.Await(t, "the file", func() bool { return len(p.Files()) == 1 })
	testcli.Await(t, "the trigger", func() bool { return p.Run(0, "triggers").Stdout() != "" })
	shown := []*testcli.Process{up, run, p.Run(0, "triggers"), p.Run(0, "triggers", "--json"), p.Run(0, "status", "r")}
	shown = append(shown, p.Run(0, "send", "go", "--key", hostile, "--id", hostile))
	run.Expect(4)
	shown = append(shown,
		p.Run(0, "status", "r"), p.Run(0, "status", "r", "--json"), p.Run(0, "logs", "r", "--json"), onTerminal(t, p, "logs", "r").Expect(0),
		p.Run(0, "files", "--kind", "all"), p.Run(0, "files", "--json"), p.Run(0, "files", "show", p.Files()[0].ID),
		p.Run(0, "files", "show", hostile), p.Run(1, "status", hostile), p.Run(2, hostile), p.Run(2, "run", "loud", "--"+hostile))
	for _, c := range append(shown, p.Run(0, "graph", "--run", "r"), p.Run(0, "__complete", "files", "show", "")) {
		printed := colour.ReplaceAllString(erasure.ReplaceAllString(c.Stdout()+c.Stderr(), ""), "")
		assert.True(t, utf8.ValidString(printed), "%q", c)
		assert.False(t, strings.ContainsAny(printed, "\x1b\a\u009b\u202e\x7f"), "%q", c)
	}
	for _, c := range shown[1:] {
		assert.Contains(t, c.Stdout()+c.Stderr(), "]0;title", "the text was left out, not escaped: %q", c)
	}
	assert.Contains(t, p.Run(0, "logs", "r").Stdout(), hostile+"\xff\n", "a pipe gets the bytes as they are")
}
