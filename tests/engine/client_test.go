package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
	"github.com/sluiceflow/sluice/worker"
)

type DeclinedError struct{ Code int }

func (e *DeclinedError) Error() string { return fmt.Sprintf("declined with %d", e.Code) }

func TestErrorsKeepTheirTypesAcrossTemporal(t *testing.T) {
	t.Parallel()
	charge := flow.Func("charge", func(*flow.Context) error { return fmt.Errorf("%w: %w", errBroken, &DeclinedError{Code: 51}) })
	engine := harness.Engine(t,
		flow.New("failed", charge).Strategy(flow.IgnoreOnError),
		flow.New("cancelled", charge),
		flow.New("stuck", flow.Func("reserve", succeed).OnCancel(func(*flow.Context) error { return context.DeadlineExceeded }), charge))
	var failed *flow.ExecutionError
	var cancelled *flow.CancelledError
	var stuck *flow.CancellationError
	for name, want := range map[string]struct {
		sentinel error
		typed    any
	}{"failed": {flow.ErrFailed, &failed}, "cancelled": {flow.ErrCancelled, &cancelled}, "stuck": {flow.ErrCancellationFailed, &stuck}} {
		report, err := engine.Execute(harness.Context(t), name, nil)
		require.ErrorIs(t, err, want.sentinel)
		require.ErrorAs(t, err, want.typed)
		require.ErrorIs(t, err, errBroken)
		require.NotErrorIs(t, err, context.Canceled)
		var declined *DeclinedError
		require.ErrorAs(t, err, &declined)
		assert.Equal(t, 51, declined.Code)
		assert.Contains(t, report.String(), "-> Stage: charge |> FAILED with [DeclinedError]: broken: declined with 51\n")
	}
	assert.Equal(t, "charge", cancelled.Stage)
	assert.Equal(t, flow.Failed, failed.Report.Status)
	require.ErrorIs(t, stuck, context.DeadlineExceeded)
	assert.Equal(t, "reserve", stuck.Report.UndoFailures[0].Stage)
}

func TestAnIDStartsOneRun(t *testing.T) {
	t.Parallel()
	engine := harness.Engine(t, flow.New("f", flow.WaitEvent("go", "go")))
	ctx := harness.Context(t)
	unknown, err := engine.Status(ctx, "nightly")
	require.NoError(t, err)
	assert.Equal(t, flow.Unknown, unknown.Status)

	_, err = engine.ExecuteAsync(ctx, "f", nil, starter.WithID("nightly"))
	require.NoError(t, err)
	_, err = engine.ExecuteAsync(ctx, "f", nil, starter.WithID("nightly"))
	require.ErrorIs(t, err, starter.ErrAlreadyStarted)
	_, err = engine.Send(ctx, starter.Event{Name: "go"})
	require.NoError(t, err)
	harness.Finish(t, engine, "nightly", flow.Success)
	_, err = engine.ExecuteAsync(ctx, "f", nil, starter.WithID("nightly"))
	require.ErrorIs(t, err, starter.ErrAlreadyStarted)
	require.ErrorIs(t, engine.Cancel(ctx, "nightly"), starter.ErrSucceeded)
}

func TestAClientWithoutFlowsAndWithoutAWorker(t *testing.T) {
	t.Parallel()
	echo := flow.Func("echo", func(ctx *flow.Context) error {
		n, err := flow.Param[int64]("n").Get(ctx)
		return cmp.Or(err, ctx.Set("n", n))
	})
	config := harness.Config(t, flow.New("f", echo).Require("n"))
	engine := harness.Dial(t, config)
	good, lacking, misspelt := harness.Begin(t, engine, "f", flow.Params{"n": int64(math.MaxInt64)}), harness.Begin(t, engine, "f", nil), harness.Begin(t, engine, "ff", nil)
	report, err := engine.Status(harness.Context(t), good)
	require.NoError(t, err)
	assert.Equal(t, flow.InProgress, report.Status)

	harness.Start(t, config)
	assert.Equal(t, "9223372036854775807", string(harness.Finish(t, engine, good, flow.Success).Data["n"]))
	assert.Equal(t, `flow f needs the parameter "n"`, harness.Finish(t, engine, lacking, flow.Cancelled).Error)
	assert.Equal(t, `no such flow: "ff"; did you mean "f"?`, harness.Finish(t, engine, misspelt, flow.Failed).Error)
}

func TestALiveRunIsReadWithNoWorker(t *testing.T) {
	t.Parallel()
	var j journal
	config := harness.Config(t, flow.New("f", j.stage("a", func(ctx *flow.Context) error { return ctx.Set("x", 1) }).Inline(), j.stage("b", j.hang), j.stage("c", succeed)))
	w, engine := harness.Start(t, config), harness.Dial(t, config)
	id := harness.Begin(t, engine, "f", nil)
	harness.Until(t, "b runs", func() bool { return j.has("b") })
	harness.Stop(t, w)
	assert.Equal(t, []string{"a", "b", "stopped b"}, j.take())

	report, err := engine.Status(harness.Context(t), id)
	require.NoError(t, err)
	assert.Equal(t, "-> Stage: a |> SUCCESS\n-> Stage: b |> IN_PROGRESS\n-> Stage: c |> PENDING\n", report.String())
	assert.Equal(t, "1", string(report.Data["x"]))
	assert.Empty(t, j.take())
}

func TestHistoryNamesTheFlowAndItsStages(t *testing.T) {
	t.Parallel()
	var j journal
	engine := harness.Engine(t, flow.New("checkout", j.stage("reserve", succeed), j.stage("charge", fail)))
	report, _ := engine.Execute(harness.Context(t), "checkout", nil)
	events, err := history.Fetch(harness.Context(t), engine.Client(), engine.WorkflowID(report.ID), "")
	require.NoError(t, err)
	assert.Equal(t, "checkout", events[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName())
	var activities []string
	for _, event := range events {
		if event.GetEventType() == enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED {
			activities = append(activities, event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName())
		}
	}
	assert.Equal(t, []string{"reserve", "charge", "reserve (undo)"}, activities)
	harness.Until(t, "the search attribute finds it", func() bool {
		found, err := engine.Client().CountWorkflow(harness.Context(t), &workflowservice.CountWorkflowExecutionsRequest{Query: "WorkflowType = 'checkout' AND SluiceStatus = 'CANCELLED'"})
		require.NoError(t, err)
		return found.GetCount() == 1
	})
}

func listed(t *testing.T, engine *starter.Engine, filter starter.Filter) (rows []string) {
	for run, err := range engine.List(harness.Context(t), filter) {
		require.NoError(t, err)
		rows = append(rows, fmt.Sprint(run.Flow, " ", run.Status, " ", run.Attempts))
	}
	slices.Sort(rows)
	return rows
}

func TestListShowsEachRunOnce(t *testing.T) {
	t.Parallel()
	var fixed atomic.Bool
	engine := harness.Engine(t, flow.New("flaky", flow.Func("a", failUntil(&fixed))), flow.New("bad", flow.Func("a", fail)), flow.New("slow", flow.WaitFor("w", time.Hour)))
	flaky := harness.Begin(t, engine, "flaky", nil)
	harness.Finish(t, engine, flaky, flow.Cancelled)
	fixed.Store(true)
	require.NoError(t, engine.Retry(harness.Context(t), flaky))
	harness.Begin(t, engine, "bad", nil)
	harness.Begin(t, engine, "slow", nil)
	harness.Until(t, "all three are listed", func() bool {
		return slices.Equal(listed(t, engine, starter.Filter{}), []string{"bad CANCELLED 1", "flaky SUCCESS 2", "slow IN_PROGRESS 1"})
	})
	assert.Equal(t, []string{"bad CANCELLED 1"}, listed(t, engine, starter.Filter{Status: flow.Cancelled}))
	assert.Equal(t, []string{"flaky SUCCESS 2"}, listed(t, engine, starter.Filter{Flow: "flaky"}))
	assert.Empty(t, listed(t, engine, starter.Filter{Status: flow.Failed}))
	assert.Empty(t, listed(t, engine, starter.Filter{Since: time.Now().Add(time.Hour)}))
	for _, err := range engine.List(harness.Context(t), starter.Filter{Flow: "x' OR '1'='1"}) {
		require.ErrorContains(t, err, "bad id")
	}
}

type greeter struct{ greeting string }

func (g greeter) Execute(ctx *flow.Context) error { return ctx.Set("said", g.greeting) }

func TestTheModuleGivesStagesTheirDependencies(t *testing.T) {
	t.Parallel()
	var engine *starter.Engine
	app := fxtest.New(t, fx.NopLogger, worker.Module, fx.Supply(harness.Config(t), greeter{"hello"}), fx.Populate(&engine),
		worker.Flows(flow.New("other")),
		worker.ProvideFlow(func(g greeter) *flow.Node { return flow.New("greet", g) }))
	require.NoError(t, app.Start(harness.Context(t)))
	report, err := engine.Execute(harness.Context(t), "greet", nil)
	require.NoError(t, err)
	assert.JSONEq(t, `"hello"`, string(report.Data["said"]))
	assert.Equal(t, "greeter", report.Stages[0].ID)
	require.NoError(t, app.Stop(harness.Context(t)))
}
