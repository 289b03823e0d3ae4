//go:build services

package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testbin"
	"github.com/sluiceflow/sluice/internal/testservice/temporalserver"
	"github.com/sluiceflow/sluice/starter"
)

const patience = 4 * time.Minute

// project is a project's folder, and the variables with which sluice runs in it.
type project struct {
	t   *testing.T
	dir string
	env []string
}

func newProject(t *testing.T, server *temporalserver.Server, file string) *project {
	t.Helper()
	p := &project{t: t, dir: t.TempDir()}
	p.env = []string{"TEMPORAL_ADDRESS=" + server.Address, "TEMPORAL_NAMESPACE=" + namespace, "LEDGER=" + p.path("ledger")}
	require.NoError(t, os.Mkdir(p.path("in"), 0o755))
	p.write("sluice.yaml", file)
	return p
}

// with returns the project with more variables, which win over its own.
func (p *project) with(env ...string) *project {
	return &project{t: p.t, dir: p.dir, env: slices.Concat(p.env, env)}
}

func (p *project) path(names ...string) string { return filepath.Join(p.dir, filepath.Join(names...)) }

func (p *project) write(name, content string) {
	p.t.Helper()
	require.NoError(p.t, os.WriteFile(p.path(name), []byte(content), 0o600))
}

// drop renames files into the inbox. Each holds its own name.
func (p *project) drop(names ...string) {
	p.t.Helper()
	for _, name := range names {
		p.write(name, name+"\n")
		require.NoError(p.t, os.Rename(p.path(name), p.path("in", name)))
	}
}

func (p *project) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "TEMPORAL_") || strings.HasPrefix(pair, "OTEL_")
	})
	command.Dir, command.Env = p.dir, slices.Concat(inherited, []string{"TEMPORAL_CONFIG_FILE=" + os.DevNull}, p.env)
	return command
}

// try runs sluice. Its error holds the exit code and stderr.
func (p *project) try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	output, err := p.command(ctx, testbin.Path(p.t), args...).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("sluice %s: %w\n%s", strings.Join(args, " "), err, exit.Stderr)
	}
	return string(output), err
}

func (p *project) sluice(args ...string) string {
	p.t.Helper()
	output, err := p.try(args...)
	require.NoError(p.t, err)
	return output
}

func read[T any](p *project, args ...string) (result T) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal([]byte(p.sluice(append(args, "--json")...)), &result))
	return result
}

func (p *project) files(args ...string) []flow.Record {
	p.t.Helper()
	return read[[]flow.Record](p, append([]string{"files"}, args...)...)
}

func (p *project) triggers() []starter.Trigger {
	p.t.Helper()
	return read[[]starter.Trigger](p, "triggers")
}

// ended waits until at least count runs are listed and none is live, and returns their statuses by id.
func (p *project) ended(count int, filter ...string) map[string]flow.Status {
	p.t.Helper()
	statuses := map[string]flow.Status{}
	await(p.t, fmt.Sprintf("%d runs have ended", count), func() bool {
		runs := read[[]starter.Summary](p, append([]string{"list"}, filter...)...)
		for _, run := range runs {
			statuses[run.ID] = run.Status
		}
		return len(runs) >= count && !slices.ContainsFunc(runs, func(run starter.Summary) bool { return run.Status == flow.InProgress })
	})
	return statuses
}

// ledger returns the words of each line that stages have appended to $LEDGER.
func (p *project) ledger() (lines [][]string) {
	p.t.Helper()
	content, err := os.ReadFile(p.path("ledger"))
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(p.t, err)
	}
	for line := range bytes.Lines(content[:bytes.LastIndexByte(content, '\n')+1]) {
		lines = append(lines, strings.Fields(string(line)))
	}
	return lines
}

// noted returns the rest of each line of the ledger that starts with the given word.
func (p *project) noted(first string) (rests []string) {
	p.t.Helper()
	for _, line := range p.ledger() {
		if line[0] == first {
			rests = append(rests, strings.Join(line[1:], " "))
		}
	}
	return rests
}

// await gives up after a time in which a healthy system gets there many times over.
func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(200 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// worker is a sluice up process.
type worker struct {
	t       *testing.T
	command *exec.Cmd
	exited  chan struct{}
	// Metrics is the URL from its ready line.
	Metrics string
}

// up starts a worker with a data folder of its own, as on a host of its own. Stages find its name in $WORKER.
func (p *project) up(name string) *worker {
	p.t.Helper()
	return p.start(name, "up", "--data-dir", p.t.TempDir())
}

func (p *project) start(name string, args ...string) *worker {
	p.t.Helper()
	command := p.with("WORKER="+name).command(context.Background(), testbin.Path(p.t), append(args, "--json")...)
	var log strings.Builder
	command.Stderr, command.WaitDelay = &log, time.Second
	output, err := command.StdoutPipe()
	require.NoError(p.t, err)
	require.NoError(p.t, command.Start())
	w := &worker{t: p.t, command: command, exited: make(chan struct{})}
	limit := time.AfterFunc(patience, func() { _ = command.Process.Kill() })
	err = json.NewDecoder(output).Decode(w)
	limit.Stop()
	go func() {
		_ = command.Wait()
		close(w.exited)
	}()
	p.t.Cleanup(func() {
		if w.kill(); p.t.Failed() {
			p.t.Logf("the log of worker %s ends:\n%s", name, tail(log.String()))
		}
	})
	require.NoError(p.t, err, "worker %s did not get ready", name)
	return w
}

func (w *worker) kill() {
	_ = w.command.Process.Kill() // it may have ended
	<-w.exited
}

func (w *worker) running() bool {
	select {
	case <-w.exited:
		return false
	default:
		return true
	}
}

// stop ends the worker as a deploy does.
func (w *worker) stop() {
	w.t.Helper()
	require.NoError(w.t, w.command.Process.Signal(syscall.SIGTERM))
	await(w.t, "the worker has stopped", func() bool { return !w.running() })
	require.Zero(w.t, w.command.ProcessState.ExitCode())
}

func dial(t *testing.T, options client.Options) client.Client {
	t.Helper()
	options.Namespace, options.Logger = namespace, slog.New(slog.DiscardHandler)
	temporal, err := client.DialContext(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(temporal.Close)
	return temporal
}
