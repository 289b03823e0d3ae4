package testcli

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a command that has been started. It is killed when the test ends.
type Process struct {
	t              testing.TB
	command        *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

// Start starts a sluice command.
func (p *Project) Start(args ...string) *Process {
	p.t.Helper()
	return Start(p.t, p.Command(args...))
}

// Up starts the up command and waits until it takes work.
func (p *Project) Up(args ...string) *Process {
	p.t.Helper()
	up := p.Start(append([]string{"up"}, args...)...)
	up.AwaitReady()
	return up
}

// Start starts any command.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, command: command, ended: make(chan struct{})}
	command.Stdout, command.Stderr = &p.stdout, &p.stderr
	require.NoError(t, command.Start())
	go func() {
		defer close(p.ended)
		_ = command.Wait() // ProcessState says how it went
	}()
	t.Cleanup(func() {
		live := !p.Ended()
		if p.Kill(); live && t.Failed() {
			t.Logf("%s wrote:\n%s", command, p.Stderr())
		}
	})
	return p
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Ended reports whether the process is gone.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// AwaitReady waits for the line with which up says that it takes work.
func (p *Process) AwaitReady() {
	p.t.Helper()
	p.await("the ready line", func() bool { return strings.HasPrefix(p.Stdout(), "ready") })
}

// AwaitLog waits until the process has logged the text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.await("the message "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

func (p *Process) await(what string, done func() bool) {
	p.t.Helper()
	Await(p.t, what, func() bool { return p.Ended() || done() })
	require.True(p.t, done(), "%s ended without %s:\n%s", p.command, what, p.Stderr())
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(p.t, err)
	}
}

// Kill ends the process as kill -9 does, and reports whether that is what ended it.
func (p *Process) Kill() (killed bool) {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	<-p.ended
	return p.command.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

// Stop asks the process to stop, and expects a clean end.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Expect(0)
}

// Expect waits until the process ends with the exit code.
func (p *Process) Expect(code int) {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		require.FailNow(p.t, "gave up waiting for the end of "+p.command.String())
	}
	require.Equal(p.t, code, p.command.ProcessState.ExitCode(), "%s\n%s%s", p.command, p.Stdout(), p.Stderr())
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
