package cli_test

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testbin"
)

const rows, columns = 12, 70

// onTerminal starts a command with both of its streams on a pseudo-terminal.
func (p *project) onTerminal(args ...string) *process {
	p.t.Helper()
	screen, device, err := pty.Open()
	require.NoError(p.t, err)
	require.NoError(p.t, pty.Setsize(screen, &pty.Winsize{Rows: rows, Cols: columns}))
	inner := p.prepare(testbin.Path(p.t), args...)
	inner.command.Stdout, inner.command.Stderr = device, device
	inner.start()
	require.NoError(p.t, device.Close())
	c := &process{t: p.t, command: inner.command, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		_, _ = io.Copy(&c.stdout, screen) // it ends with an error once the command has gone
		_ = screen.Close()
		<-inner.ended
	}()
	return c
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
	run := p.onTerminal("run", "wide", "--id", "r").says("30/30").says("WAITING").says("approved")
	for frame := range strings.SplitSeq(erasure.ReplaceAllString(colour.ReplaceAllString(run.stdout.String(), ""), "\x00"), "\x00") {
		lines := strings.Split(frame, "\r\n")
		assert.LessOrEqual(t, len(lines), rows)
		for _, line := range lines {
			assert.Less(t, utf8.RuneCountInString(line), columns, line)
		}
	}
	p.sluice(0, "send", "approved", "--key", strings.Repeat("long ", 30))
	run.exits(0).says("✓ approval")
	assert.Regexp(t, colour, run.stdout.String())
	assert.NotContains(t, p.with("NO_COLOR=1").onTerminal("status", "r").exits(0).says("✓ approval").stdout.String(), "\x1b")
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
	up := p.up("--verbose")
	p.write("in/"+hostile+".csv", "x")
	run := p.onTerminal("run", "loud", "--id", "r", "--param", "text="+hostile).says("WAITING")
	p.eventually("the file", func() bool { return len(p.files()) == 1 })
	p.eventually("the trigger", func() bool { return p.sluice(0, "triggers").stdout.String() != "" })
	shown := []*process{up, run, p.sluice(0, "triggers"), p.sluice(0, "triggers", "--json"), p.sluice(0, "status", "r")}
	shown = append(shown, p.sluice(0, "send", "go", "--key", hostile, "--id", hostile))
	run.exits(4)
	shown = append(shown,
		p.sluice(0, "status", "r"), p.sluice(0, "status", "r", "--json"), p.sluice(0, "logs", "r", "--json"), p.onTerminal("logs", "r").exits(0),
		p.sluice(0, "files", "--kind", "all"), p.sluice(0, "files", "--json"), p.sluice(0, "files", "show", p.files()[0].ID),
		p.sluice(0, "files", "show", hostile), p.sluice(1, "status", hostile), p.sluice(2, hostile), p.sluice(2, "run", "loud", "--"+hostile))
	for _, c := range append(shown, p.sluice(0, "graph", "--run", "r"), p.sluice(0, "__complete", "files", "show", "")) {
		printed := colour.ReplaceAllString(erasure.ReplaceAllString(c.stdout.String()+c.stderr.String(), ""), "")
		assert.True(t, utf8.ValidString(printed), "%q", c)
		assert.False(t, strings.ContainsAny(printed, "\x1b\a\u009b\u202e\x7f"), "%q", c)
	}
	for _, c := range shown[1:] {
		assert.Contains(t, c.stdout.String()+c.stderr.String(), "]0;title", "the text was left out, not escaped: %q", c)
	}
	assert.Contains(t, p.sluice(0, "logs", "r").stdout.String(), hostile+"\xff\n", "a pipe gets the bytes as they are")
}
