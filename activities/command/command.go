// Package command runs a stage's command in a process group that never outlives the stage or the worker.
package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// DefaultGrace is the time between SIGTERM and SIGKILL.
const DefaultGrace = 5 * time.Second

// Command is one call of a shell script or a program.
type Command struct {
	// Script goes to sh -e. If it is empty, Args is the program and its arguments.
	Script string
	Args   []string
	Dir    string
	// Env holds NAME=VALUE entries that are added to the worker's environment.
	Env []string
	// Filter, if set, wraps the writers of stdout and of stderr.
	Filter func(io.Writer) io.WriteCloser
	// Grace defaults to DefaultGrace.
	Grace time.Duration
}

// Run runs the command until it ends or ctx is done, and returns when its whole
// process group is gone. The output is what it wrote to SLUICE_OUTPUT, also if it then failed.
func (c Command) Run(ctx *flow.Context) (output flow.Data, err error) {
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("start command: %w", err)
	}
	guard := processWatchdog()
	files, err := newExchange(guard.tempPrefix, ctx)
	if err != nil {
		return nil, fmt.Errorf("start command: %w", err)
	}
	defer files.remove()
	env, err := c.environment(ctx, files)
	if err != nil {
		return nil, fmt.Errorf("start command: %w", err)
	}
	failure := c.execute(ctx, guard, env)
	output, err = files.readOutput()
	if failure != nil && err != nil {
		_, _ = fmt.Fprintln(ctx.Log, "sluice:", err)
	}
	return output, cmp.Or(failure, flow.AfterWork(err))
}

func (c Command) check() error {
	if c.Script == "" && (len(c.Args) == 0 || c.Args[0] == "" || c.Args[0][0] == '-') {
		return errors.New("the program's name is empty or starts with a dash")
	}
	if i := slices.IndexFunc(c.Args, hasNUL); i >= 0 {
		return fmt.Errorf("argument %d holds a NUL byte", i)
	}
	if i := slices.IndexFunc(c.Env, hasNUL); i >= 0 {
		name, _, _ := strings.Cut(c.Env[i], "=")
		return fmt.Errorf("the variable %s holds a NUL byte", name)
	}
	_, err := os.Stat(cmp.Or(c.Dir, "."))
	return err
}

func hasNUL(s string) bool { return strings.Contains(s, "\x00") }

func (c Command) environment(ctx *flow.Context, files exchange) ([]string, error) {
	file, err := ctx.File()
	if err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "TEMPORAL_") || strings.HasPrefix(entry, "SLUICE_")
	})
	env = append(append(env, c.Env...),
		"SLUICE_RUN="+ctx.RunID,
		"SLUICE_STAGE="+ctx.Stage,
		"SLUICE_ATTEMPT="+strconv.Itoa(ctx.Attempt),
		"SLUICE_KEY="+ctx.Key,
		"SLUICE_CONTEXT="+files.context(),
		"SLUICE_OUTPUT="+files.output(),
	)
	if file != nil {
		env = append(env, "SLUICE_FILE="+file.Path)
	}
	if ctx.Sweep {
		env = append(env, "SLUICE_SWEEP=1")
	}
	return env, nil
}

// ExitError is the error of a command that did not end with status 0.
type ExitError struct {
	// Code is the exit status, or -1 if a signal ended the command.
	Code int

	status string
	stderr string
}

// Error begins with the last line of stderr and the status. The end of stderr follows.
func (e *ExitError) Error() string {
	stderr := strings.TrimSpace(strings.ToValidUTF8(e.stderr, "\uFFFD"))
	lastBreak := strings.LastIndexAny(stderr, "\r\n")
	switch {
	case stderr == "":
		return e.status
	case lastBreak < 0:
		return fmt.Sprintf("%s (%s)", stderr, e.status)
	default:
		return fmt.Sprintf("%s (%s)\n%s", strings.TrimSpace(stderr[lastBreak:]), e.status, stderr)
	}
}
