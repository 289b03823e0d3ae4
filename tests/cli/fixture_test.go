// Package cli_test tests the command line's own behaviour against the real binary.
package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testbin"
)

const patience = 90 * time.Second

// project is a folder in which commands run.
type project struct {
	t   *testing.T
	dir string
	env []string
}

// newProject writes the project file unless yaml is empty. Nothing of the user's own settings reaches its commands.
func newProject(t *testing.T, yaml string) *project {
	t.Helper()
	p := &project{t: t, dir: filepath.Join(t.TempDir(), "shop")}
	p.env = []string{"PATH=" + filepath.Dir(testbin.Path(t)) + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TERM=xterm"}
	require.NoError(t, os.Mkdir(p.dir, 0o755))
	if yaml != "" {
		p.write("sluice.yaml", yaml)
	}
	return p
}

func (p *project) with(env ...string) *project {
	return &project{t: p.t, dir: p.dir, env: slices.Concat(p.env, env)}
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

// write puts the file in place whole.
func (p *project) write(name, content string) {
	p.t.Helper()
	require.NoError(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	require.NoError(p.t, os.WriteFile(p.path(".draft"), []byte(content), 0o644))
	require.NoError(p.t, os.Rename(p.path(".draft"), p.path(name)))
}

// read returns "" for a file that is not there.
func (p *project) read(name string) string {
	content, _ := os.ReadFile(p.path(name))
	return string(content)
}

func (p *project) eventually(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(25 * time.Millisecond) {
		require.True(p.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (p *project) awaitText(name, part string) {
	p.t.Helper()
	p.eventually(part+" in "+name, func() bool { return strings.Contains(p.read(name), part) })
}

// output collects what a process prints, and can be read meanwhile.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

type process struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

func (p *project) prepare(program string, args ...string) *process {
	c := &process{t: p.t, command: exec.Command(program, args...), ended: make(chan struct{})}
	c.command.Dir, c.command.Env, c.command.Stdout, c.command.Stderr = p.dir, p.env, &c.stdout, &c.stderr
	c.command.SysProcAttr, c.command.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	return c
}

func (c *process) start() *process {
	c.t.Helper()
	require.NoError(c.t, c.command.Start())
	go func() {
		defer close(c.ended)
		_ = c.command.Wait() // the exit code is read from the process's state
	}()
	c.t.Cleanup(func() {
		if !c.hasEnded() {
			_ = syscall.Kill(-c.command.Process.Pid, syscall.SIGKILL)
			<-c.ended
		}
	})
	return c
}

func (c *process) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *process) String() string {
	return strings.Join(c.command.Args[1:], " ") + "\nstdout:\n" + c.stdout.String() + "\nstderr:\n" + c.stderr.String()
}

// exits waits for the process's end, and checks its code.
func (c *process) exits(code int) *process {
	c.t.Helper()
	select {
	case <-c.ended:
	case <-time.After(patience):
		c.t.Fatalf("it did not end: %s", c)
	}
	require.Equal(c.t, code, c.command.ProcessState.ExitCode(), "%s", c)
	return c
}

// says waits for a text on either stream.
func (c *process) says(part string) *process {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		over := c.hasEnded() || time.Now().After(deadline)
		if strings.Contains(c.stdout.String()+c.stderr.String(), part) {
			return c
		}
		require.False(c.t, over, "no %q from: %s", part, c)
	}
}

func (c *process) signal(signal os.Signal) *process {
	c.t.Helper()
	require.NoError(c.t, c.command.Process.Signal(signal))
	return c
}

func (p *project) start(args ...string) *process {
	p.t.Helper()
	return p.prepare(testbin.Path(p.t), args...).start()
}

// sluice runs a command to its end, and checks its exit code.
func (p *project) sluice(code int, args ...string) *process {
	p.t.Helper()
	return p.start(args...).exits(code)
}

func (p *project) up(args ...string) *process {
	p.t.Helper()
	up := p.start(append([]string{"up"}, args...)...)
	p.eventually("up to be ready", func() bool { return up.hasEnded() || strings.HasSuffix(up.stdout.String(), "\n") })
	require.False(p.t, up.hasEnded(), "%s", up)
	return up
}

// decode reads all of stdout as one JSON value.
func decode[T any](c *process) (value T) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.stdout.String()), &value), "%s", c)
	return value
}

func (p *project) report(code int, args ...string) flow.Report {
	p.t.Helper()
	return decode[flow.Report](p.sluice(code, append(args, "--json")...))
}

// gated is a project whose stages and undos write to the file named ledger, and go on only once their gate's file exists.
const gated = `
flows:
  gated:
    params: {gate: open, undo_gate: open}
    env: {GATE: "${{ params.gate }}", UNDO_GATE: "${{ params.undo_gate }}"}
    stages:
      - id: first
        run: echo "$SLUICE_RUN first by ${WHO:-run}" >> ledger
        cancel: |
          echo "$SLUICE_RUN undo began" >> ledger
          until [ "$UNDO_GATE" = open ] || [ -e "$UNDO_GATE" ]; do sleep 0.05; done
          echo "$SLUICE_RUN undone" >> ledger
      - id: second
        run: |
          echo "$SLUICE_RUN second began" | tee -a ledger
          until [ "$GATE" = open ] || [ -e "$GATE" ]; do sleep 0.05; done
          echo "$SLUICE_RUN second ended" | tee -a ledger
      - id: third
        run: echo "$SLUICE_RUN third by ${WHO:-run}" >> ledger
`
