package testcli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	stdout, stderr Output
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
	require.False(p.t, up.Ended(), "%s", up)
	return up
}

// Start starts any command.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, command: command, ended: make(chan struct{})}
	command.Stdout, command.Stderr = &p.stdout, &p.stderr
	return p.start(func() {})
}

// StartOn starts a command that writes to a terminal's device. What reaches the screen counts as its stdout.
// The caller closes the device, or else the process never counts as ended.
func StartOn(t testing.TB, command *exec.Cmd, device *os.File, screen io.ReadCloser) *Process {
	t.Helper()
	p := &Process{t: t, command: command, ended: make(chan struct{})}
	command.Stdout, command.Stderr = device, device
	return p.start(func() {
		_, _ = io.Copy(&p.stdout, screen) // it ends with an error once the command has gone
		_ = screen.Close()
	})
}

func (p *Process) start(collect func()) *Process {
	t, command := p.t, p.command
	t.Helper()
	require.NoError(t, command.Start())
	go func() {
		defer close(p.ended)
		collect()
		_ = command.Wait() // ProcessState says how it went
	}()
	t.Cleanup(func() {
		live := !p.Ended()
		if live && command.SysProcAttr != nil && command.SysProcAttr.Setsid {
			_ = syscall.Kill(-p.Pid(), syscall.SIGKILL) // the group may just have ended
		}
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

// String returns the command line and all that the process has written.
func (p *Process) String() string {
	return fmt.Sprintf("%s\nstdout:\n%s\nstderr:\n%s", p.command, p.Stdout(), p.Stderr())
}

// Decode reads all of a process's stdout as one JSON value.
func Decode[T any](p *Process) (value T) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal([]byte(p.Stdout()), &value), "%s", p)
	return value
}

// Ended reports whether the process is gone.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// AwaitReady waits for the line with which up says that it takes work, as text or as JSON.
func (p *Process) AwaitReady() {
	p.t.Helper()
	p.await("the ready line", func() bool {
		line, whole := strings.CutSuffix(p.Stdout(), "\n")
		return whole && (strings.HasPrefix(line, "ready") || json.Valid([]byte(line)))
	})
}

// AwaitLog waits until the process has logged the text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.await("the message "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

// Says waits for a text on either stream.
func (p *Process) Says(text string) *Process {
	p.t.Helper()
	p.await(fmt.Sprintf("the text %q", text), func() bool { return strings.Contains(p.Stdout()+p.Stderr(), text) })
	return p
}

func (p *Process) await(what string, done func() bool) {
	p.t.Helper()
	Await(p.t, what, func() bool { return p.Ended() || done() })
	require.True(p.t, done(), "ended without %s: %s", what, p)
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(p.t, err)
	}
}

// Deliver sends a signal, and fails the test if the process has ended.
func (p *Process) Deliver(signal os.Signal) *Process {
	p.t.Helper()
	require.NoError(p.t, p.command.Process.Signal(signal), "%s", p)
	return p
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
func (p *Process) Expect(code int) *Process {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		require.FailNow(p.t, "gave up waiting for the end of "+p.String())
	}
	require.Equal(p.t, code, p.command.ProcessState.ExitCode(), "%s", p)
	return p
}

// Output collects text, and can be read meanwhile.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

// Write adds to the text.
func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

// String returns the text so far.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
