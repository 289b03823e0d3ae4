package upgrade_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/worker"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// recorder makes runs of every sort, on a worker that continues as new after few events.
type recorder struct {
	t       *testing.T
	project *testcli.Project
	engine  *starter.Engine
}

func recordHistories(t *testing.T) {
	host := testcli.New(t, "flows: {idle: {stages: [{id: idle, run: exit}]}}")
	host.Up("--task-queue", "nothing")
	p := testcli.New(t, readFile(t, "testdata/recorded.yaml"))
	send(p, "start_1", "part_1", "part_2", "stray")

	nothing := func(*flow.Context) error { return nil }
	built := flow.Func("built", nothing).OnCancel(nothing)
	planned := flow.Dynamic("planned", func(*flow.Context) (*flow.Node, error) {
		return flow.Parallel("both", built.As("a"), built.As("b")), nil
	}, built)
	file, err := flowfile.Load(p.Path("sluice.yaml"), planned)
	require.NoError(t, err)
	w, err := worker.New(t.Context(), worker.Config{
		File: file, Stages: []*flow.Node{planned}, Temporal: host.ClientOptions(), HistoryLength: 40, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	require.NoError(t, w.Start(t.Context()))

	r := &recorder{t: t, project: p, engine: w.Engine()}
	r.makeRuns()
	r.makePages()
	r.start("held", "left-open", nil)
	p.AwaitLine("hanging", "left-open")
	atOnce, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, w.Stop(atOnce))
	r.save(host.Client())
}

func (r *recorder) start(name, id string, params flow.Params) {
	_, err := r.engine.ExecuteAsync(r.t.Context(), name, params, starter.WithID(id))
	require.NoError(r.t, err)
}

func (r *recorder) expect(id string, status flow.Status) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), testcli.Patience)
	defer cancel()
	report, err := r.engine.Wait(ctx, id)
	require.NoError(r.t, err, id)
	require.Equal(r.t, status, report.Status, "%s\n%s", id, report)
}

func (r *recorder) send(events ...starter.Event) {
	_, err := r.engine.Send(r.t.Context(), events...)
	require.NoError(r.t, err)
}

func (r *recorder) makeRuns() {
	ctx := r.t.Context()
	runs := []struct {
		flow, id string
		params   flow.Params
		status   flow.Status
		// then is asked of the closed run, which must end with the final status.
		then  func(context.Context, string) error
		final flow.Status
	}{
		{flow: "groups", id: "succeeds", status: flow.Success},
		{flow: "groups", id: "undone", params: flow.Params{"fail": true}, status: flow.Cancelled},
		{flow: "interrupted", id: "fails-fast", status: flow.Cancelled},
		{flow: "timed", id: "starts-over", status: flow.Cancelled, then: r.engine.Retry, final: flow.Cancelled},
		{flow: "kept", id: "retried", status: flow.Failed, then: r.engine.Retry, final: flow.Success},
		{flow: "kept", id: "cancelled-closed", status: flow.Failed, then: r.engine.Cancel, final: flow.Cancelled},
		{flow: "stuck_undo", id: "undo-retried", status: flow.CancellationFailed, then: r.engine.Retry, final: flow.Cancelled},
	}
	for _, run := range runs {
		r.start(run.flow, run.id, run.params)
		r.expect(run.id, run.status)
	}
	r.project.Write("mended", "")
	for _, run := range runs {
		if run.then != nil {
			require.NoError(r.t, run.then(ctx, run.id))
			r.expect(run.id, run.final)
		}
	}

	r.start("held", "cancelled-live", nil)
	r.project.AwaitLine("hanging", "cancelled-live")
	require.NoError(r.t, r.engine.Cancel(ctx, "cancelled-live"))
	r.expect("cancelled-live", flow.Cancelled)

	files, err := r.engine.Files(ctx, starter.FileFilter{Name: "start_1.csv"})
	require.NoError(r.t, err)
	r.send(starter.Event{Name: "paid", Key: "1"}, starter.Event{Name: "row", Offset: new(int64(1))})
	testcli.Await(r.t, "the stream's first batch", func() bool {
		rows, err := r.engine.Files(ctx, starter.FileFilter{Name: "row", State: flow.StateConsumed})
		return err == nil && len(rows) == 1
	})
	r.send(starter.Event{Name: "row", Offset: new(int64(2))})
	r.expect(files[0].Run, flow.Success)
}

// makePages fills the queues past what one input carries, and goes on until a page has been loaded and released.
func (r *recorder) makePages() {
	ctx, temporal, project := r.t.Context(), r.engine.Client(), names.Project("recorded")
	events := make([]starter.Event, 1_100)
	for i := range events {
		events[i] = starter.Event{Name: "paid", ID: fmt.Sprint(i)}
	}
	r.send(events...)
	testcli.Await(r.t, "a released page", func() bool {
		r.send(starter.Event{Name: "paid"})
		for _, err := range history.List(ctx, temporal, "WorkflowType = '"+queue.PageWorkflowType+"' AND ExecutionStatus = 'Completed'") {
			return err == nil
		}
		return false
	})
	options := client.StartWorkflowOptions{ID: project.QueueID() + ":archive", TaskQueue: project.QueueTaskQueue()}
	archive, err := temporal.ExecuteWorkflow(ctx, options, queue.PageWorkflowType, queue.Page{}, time.Millisecond)
	require.NoError(r.t, err)
	require.NoError(r.t, archive.Get(ctx, nil))
}

func (r *recorder) save(temporal client.Client) {
	files := fstest.MapFS{}
	testcli.Await(r.t, "the last run to be listed", func() bool {
		for _, err := range history.List(r.t.Context(), temporal, "WorkflowId = 'recorded:left-open'") {
			return err == nil
		}
		return false
	})
	for execution, err := range history.List(r.t.Context(), temporal, "WorkflowId STARTS_WITH 'recorded:'") {
		require.NoError(r.t, err)
		id := execution.GetExecution()
		events, err := history.Fetch(r.t.Context(), temporal, id.GetWorkflowId(), id.GetRunId())
		require.NoError(r.t, err)
		recorded := &historypb.History{Events: events}
		require.NotContains(r.t, recorded.String(), r.project.Dir)
		content, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(recorded)
		require.NoError(r.t, err)
		files[id.GetRunId()+".json"] = &fstest.MapFile{Data: content}
	}
	writeArchive(r.t, savedHistories, files)
}
