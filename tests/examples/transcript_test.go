package examples_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testbin"
)

// patience is how long a test waits for something that must happen. It is far more than that takes.
const patience = 3 * time.Minute

// terminal follows a page as a reader would. In a console block, a line that
// starts with "$ " is typed, and the lines under it must be in its output, in
// that order. In those, "..." stands for any text, and FILE_ID or RUN_ID for an
// id that later commands use.
type terminal struct {
	t        *testing.T
	dir, bin string
	env      []string
	ids      map[string]string
	// log returns what the command that was left running has printed.
	log    func() string
	status int
}

func newTerminal(t *testing.T, dir string) *terminal {
	bin := t.TempDir()
	require.NoError(t, os.Symlink(testbin.Path(t), filepath.Join(bin, "sluice")))
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "TEMPORAL_") })
	env = append(env, "PATH="+bin+":"+os.Getenv("PATH"), "TEMPORAL_CONFIG_FILE="+os.DevNull)
	return &terminal{t: t, dir: dir, bin: bin, env: env, ids: map[string]string{}}
}

func (m *terminal) follow(page string) {
	typed := 0
	for _, b := range blocks(page) {
		if b.directive == "save" {
			require.NoError(m.t, os.WriteFile(filepath.Join(m.dir, b.path), []byte(b.text), 0o644))
		}
		if b.language != "console" {
			continue
		}
		entries := strings.Split("\n"+strings.TrimSpace(b.text), "\n$ ")[1:]
		for i, entry := range entries {
			lines := strings.Split(entry, "\n")
			output := m.enter(lines[0], lines[1:])
			asked := i+1 < len(entries) && strings.HasPrefix(entries[i+1], "echo $?")
			require.True(m.t, m.status == 0 || asked, "%s: exit status %d\n%s", lines[0], m.status, output)
			typed++
		}
	}
	require.NotZero(m.t, typed)
}

// enter types one command. One that only looks is repeated until things have come as far as the page says.
func (m *terminal) enter(command string, expected []string) (output string) {
	for name, id := range m.ids {
		command = strings.ReplaceAll(command, name, id)
	}
	look := func() string { return m.run(command) }
	switch {
	case regexp.MustCompile(`^(sluice up|orders$)`).MatchString(command):
		m.log = m.serve(command)
		look = m.log
	case regexp.MustCompile(`^(cat|ls|sluice (files( show| -|$)|list|status|triggers))`).MatchString(command):
	default:
		output = look()
		require.Empty(m.t, m.lacks(output, expected), "in the output of %s:\n%s", command, output)
		return output
	}
	return m.await(command, look, expected)
}

// await looks at the output of a command until it has the expected lines.
func (m *terminal) await(command string, look func() string, expected []string) (output string) {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		output = look()
		missing := m.lacks(output, expected)
		if missing == "" {
			return output
		}
		require.True(m.t, time.Now().Before(deadline), "no line %q in the output of %s:\n%s", missing, command, output)
	}
}

func (m *terminal) shell(ctx context.Context, script string) *exec.Cmd {
	shell := exec.CommandContext(ctx, "sh", "-c", script)
	shell.Dir, shell.Env, shell.WaitDelay = m.dir, m.env, patience
	return shell
}

func (m *terminal) run(command string) string {
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	shell := m.shell(ctx, fmt.Sprintf("(exit %d); %s", m.status, command))
	output, _ := shell.CombinedOutput() // the caller judges the exit status
	m.status = shell.ProcessState.ExitCode()
	return string(output)
}

// serve leaves a command running until the test ends, and returns a reader of its output.
func (m *terminal) serve(command string) func() string {
	log, err := os.Create(filepath.Join(m.t.TempDir(), "log"))
	require.NoError(m.t, err)
	shell := m.shell(m.t.Context(), "exec "+command)
	shell.Stdout, shell.Stderr = log, log
	shell.Cancel = func() error { return shell.Process.Signal(syscall.SIGTERM) }
	require.NoError(m.t, shell.Start())
	require.NoError(m.t, log.Close())
	m.t.Cleanup(func() {
		_ = shell.Wait() // its error is the end of the test's context
		assert.True(m.t, shell.ProcessState.Success(), "%s: %s\n%s", command, shell.ProcessState, read(m.t, log.Name()))
	})
	return func() string { return read(m.t, log.Name()) }
}

// lacks returns the first expected line that is not in output.
func (m *terminal) lacks(output string, expected []string) string {
	wildcards := strings.NewReplacer(`\.\.\.`, ".*", " ", " +", "FILE_ID", `(?P<FILE_ID>\w{20})`, "RUN_ID", `(?P<RUN_ID>\S+)`)
	for _, line := range expected {
		if line == "..." {
			continue
		}
		form := regexp.MustCompile("(?m)^ *" + wildcards.Replace(regexp.QuoteMeta(strings.Join(strings.Fields(line), " "))) + " *$")
		match := form.FindStringSubmatch(output)
		if match == nil {
			return line
		}
		for i, name := range form.SubexpNames()[1:] {
			m.ids[name] = match[i+1]
		}
		output = output[form.FindStringIndex(output)[1]:]
	}
	return ""
}
