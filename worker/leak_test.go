package worker_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/worker"
)

const busyProject = `
name: leaks
sweep: {every: 200ms}
inboxes:
  first: {dir: first, ready: rename}
flows:
  load:
    on: {file: "*.csv"}
    stages:
      - id: both
        parallel:
          - {id: read, run: 'cat "$SLUICE_FILE" | tee -a ledger', task_queue: other}
          - {id: quick, run: "true", inline: true}
      - {id: checked, wait: {event: never, check: "true", stuck_after: 1ms}}
  hang:
    stages:
      - {id: first, run: "true", cancel: "true"}
      - {id: hang, run: 'echo "$SLUICE_RUN" | tee -a hanging; sleep 600'}
  tick:
    on: {schedule: "@every 1s", overlap: skip}
    stages: [{id: tick, run: echo tick >>ticks}]
`

// The server is in another process, so every goroutine here is the worker's or the SDK's.
func TestStoppedWorkerLeavesNoGoroutine(t *testing.T) {
	host := testcli.New(t, "flows: {idle: {stages: [{id: idle, run: exit}]}}")
	host.Up("--task-queue", "nothing")
	temporal, p := host.ClientOptions(), testcli.New(t, busyProject)
	before := goleak.IgnoreCurrent()
	ctx, cancel := context.WithTimeout(t.Context(), testcli.Patience)
	defer cancel()

	file, err := flowfile.Load(p.Path("sluice.yaml"))
	require.NoError(t, err)
	config := worker.Config{File: file, Reload: true, Temporal: temporal, HistoryLength: 30, Logger: slog.New(slog.DiscardHandler)}
	idle, err := worker.New(ctx, config)
	require.NoError(t, err)
	require.NoError(t, idle.Stop(ctx))
	requireNoLeak(t, before)

	w, err := worker.New(ctx, config)
	require.NoError(t, err)
	require.NoError(t, w.Start(ctx))
	engine := w.Engine()
	p.Write("first/a.csv", "a\n")
	p.AwaitLine("ledger", "a")

	p.Write("second/b.csv", "b\n")
	p.Write("sluice.yaml", strings.Replace(busyProject, "dir: first", "dir: second", 1))
	p.AwaitLine("ledger", "b")
	p.AwaitLine("ticks", "tick")
	_, err = w.Sweep(ctx)
	require.NoError(t, err)
	files, err := engine.Files(ctx, starter.FileFilter{})
	require.NoError(t, err)
	require.Len(t, files, 2)
	for _, file := range files {
		report, err := engine.Wait(ctx, file.Run)
		require.NoError(t, err)
		require.Equal(t, flow.Success, report.Status)
	}

	for _, id := range []string{"cancelled", "cut-off"} {
		_, err = engine.ExecuteAsync(ctx, "hang", nil, starter.WithID(id))
		require.NoError(t, err)
		p.AwaitLine("hanging", id)
	}
	require.NoError(t, engine.Cancel(ctx, "cancelled"))
	report, err := engine.Wait(ctx, "cancelled")
	require.NoError(t, err)
	require.Equal(t, flow.Cancelled, report.Status)

	grace, cutOff := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cutOff()
	require.NoError(t, w.Stop(grace))
	requireNoLeak(t, before)
}

// requireNoLeak gives goroutines that are on their way out more time than goleak does.
func requireNoLeak(t *testing.T, before goleak.Option) {
	t.Helper()
	err := goleak.Find(before)
	for deadline := time.Now().Add(20 * time.Second); err != nil && time.Now().Before(deadline); {
		err = goleak.Find(before)
	}
	require.NoError(t, err)
}
