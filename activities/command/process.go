package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// linger is how long background children get to finish, or to leave the group, once the command has ended.
const linger = 250 * time.Millisecond

func (c Command) execute(ctx *flow.Context, guard *watchdog, env []string) error {
	if ctx.Err() != nil {
		return stopped(ctx)
	}
	streams, err := newStreams(ctx.Log, c.Filter)
	if err != nil {
		return fmt.Errorf("start command: %w", err)
	}
	process := exec.Command(shell, "-ec", enrol+c.Script)
	if c.Script == "" {
		process = exec.Command(shell, append([]string{"-ec", enrol + `exec "$@"`, "sh"}, c.Args...)...)
	}
	process.Dir, process.Env = c.Dir, env
	process.Stdout, process.Stderr = streams.stdout.entry, streams.stderr.entry
	// A session of its own keeps the terminal's Ctrl-C away, and makes a prompt on /dev/tty fail instead of hang.
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := guard.start(process); err != nil {
		streams.close()
		return startFailure(err)
	}
	interrupted, err := c.await(ctx, process)
	guard.release(process.Process.Pid)
	stderr := streams.close()
	if interrupted {
		return stopped(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &ExitError{Code: exit.ExitCode(), status: exit.Error(), stderr: stderr}
	}
	return err
}

func stopped(ctx context.Context) error { return fmt.Errorf("stop command: %w", ctx.Err()) }

func startFailure(err error) error {
	if errors.Is(err, syscall.E2BIG) {
		return errors.New("start command: an argument or variable is too long for the system; read large values from $SLUICE_CONTEXT")
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("start command: %w", err)
}

// await returns when the process and the rest of its group are gone.
func (c Command) await(ctx context.Context, process *exec.Cmd) (interrupted bool, err error) {
	members := &group{id: process.Process.Pid, leaderGone: make(chan struct{})}
	go func() {
		err = process.Wait()
		close(members.leaderGone)
	}()
	select {
	case <-members.leaderGone:
		if members.goneWithin(linger) {
			return false, err
		}
	case <-ctx.Done():
		interrupted = true
	}
	members.signal(syscall.SIGTERM)
	members.signal(syscall.SIGCONT)
	for wait := cmp.Or(c.Grace, DefaultGrace); !members.goneWithin(wait); wait = time.Second {
		members.signal(syscall.SIGKILL)
	}
	return interrupted, err
}

// group is a command's process group.
type group struct {
	id         int
	leaderGone chan struct{}
}

// signal ignores its error: the group may be gone already, and goneWithin finds out.
func (g *group) signal(signal syscall.Signal) { _ = syscall.Kill(-g.id, signal) }

func (g *group) goneWithin(limit time.Duration) bool {
	const longestPause = 50 * time.Millisecond
	timeout := time.After(limit)
	select {
	case <-g.leaderGone:
	case <-timeout:
		return false
	}
	for pause := time.Millisecond; g.alive(); pause = min(2*pause, longestPause) {
		select {
		case <-time.After(pause):
		case <-timeout:
			return false
		}
	}
	return true
}

func (g *group) alive() bool {
	// A worker that is a container's first process inherits the orphans, and must reap them.
	for {
		if pid, _ := syscall.Wait4(-g.id, nil, syscall.WNOHANG, nil); pid <= 0 {
			break
		}
	}
	return syscall.Kill(-g.id, 0) == nil && !onlyZombies(g.id)
}
