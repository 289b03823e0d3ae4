package engine

import (
	"cmp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
)

func retry(t *testing.T, engine *starter.Engine, id string, status flow.Status) *flow.Report {
	t.Helper()
	require.NoError(t, engine.Retry(harness.Context(t), id))
	return harness.Finish(t, engine, id, status)
}

func cancel(t *testing.T, engine *starter.Engine, id string) *flow.Report {
	t.Helper()
	require.NoError(t, engine.Cancel(harness.Context(t), id))
	return harness.Finish(t, engine, id, flow.Cancelled)
}

func TestRetryRepeatsOnlyTheUndoThatFailed(t *testing.T) {
	t.Parallel()
	var j journal
	var fixed atomic.Bool
	engine := harness.Engine(t, flow.New("f", j.stage("a", succeed), flow.Func("b", succeed).OnCancel(j.action("undo b", failUntil(&fixed))), j.stage("c", fail)).
		OnCancel(j.action("on cancel", succeed)).Hook(flow.HookCancelError, j.stage("page", succeed)))
	id := harness.Begin(t, engine, "f", nil)
	assert.Equal(t, "stage c: broken\nundo of stage b: broken", harness.Finish(t, engine, id, flow.CancellationFailed).Error)
	assert.Equal(t, []string{"a", "c", "undo b", "undo a", "page"}, j.take())

	retry(t, engine, id, flow.CancellationFailed)
	assert.Equal(t, []string{"undo b", "page"}, j.take())
	fixed.Store(true)
	report := retry(t, engine, id, flow.Cancelled)
	assert.Equal(t, []string{"undo b", "on cancel"}, j.take())
	assert.Len(t, report.Attempts, 2)
	assert.Equal(t, j.keys["undo b"][0], j.keys["undo b"][2])
}

func TestRetryGoesOnFromTheFailedStage(t *testing.T) {
	t.Parallel()
	var j journal
	var fixed atomic.Bool
	engine := harness.Engine(t, flow.New("f",
		j.stage("a", func(ctx *flow.Context) error { return ctx.Set("x", 1) }),
		flow.Parallel("p",
			j.stage("fine", succeed),
			flow.New("saga", j.stage("first", succeed), j.stage("flaky", failUntil(&fixed))).Strategy(flow.CancelOnError)),
		j.stage("z", func(ctx *flow.Context) error {
			_, err := flow.Key[int]("x").Get(ctx)
			return err
		})).Strategy(flow.IgnoreOnError))
	id := harness.Begin(t, engine, "f", nil)
	harness.Finish(t, engine, id, flow.Failed)
	assert.ElementsMatch(t, []string{"a", "fine", "first", "flaky", "undo first"}, j.take())
	fixed.Store(true)
	retry(t, engine, id, flow.Success)
	assert.Equal(t, []string{"first", "flaky", "z"}, j.take())
	assert.NotEqual(t, j.keys["first"][0], j.keys["first"][1], "work that was undone needs a new key")
}

func TestRetryStartsAnUndoneRunOverWithItsEvents(t *testing.T) {
	t.Parallel()
	var j journal
	var fixed atomic.Bool
	engine := harness.Engine(t, flow.New("f", j.stage("a", succeed), flow.WaitEvent("paid", "paid"), j.stage("b", failUntil(&fixed))))
	send(t, engine, starter.Event{Name: "paid", ID: "1"}, starter.Event{Name: "paid", ID: "2"})
	id := harness.Begin(t, engine, "f", flow.Params{"p": 1})
	harness.Finish(t, engine, id, flow.Cancelled)
	assert.Equal(t, []string{"1 error failed", "2 waiting "}, states(t, engine))
	j.take()
	fixed.Store(true)
	report := retry(t, engine, id, flow.Success)
	assert.Equal(t, []string{"a", "b"}, j.take())
	assert.Equal(t, "1", string(report.Params["p"]))
	assert.Equal(t, []string{"1 consumed ", "2 waiting "}, states(t, engine))
	assert.NotEqual(t, j.keys["a"][0], j.keys["a"][1])
}

func states(t *testing.T, engine *starter.Engine) (rows []string) {
	records, err := engine.Files(harness.Context(t), starter.FileFilter{})
	require.NoError(t, err)
	for _, record := range records {
		rows = append(rows, record.ID+" "+string(record.State)+" "+string(record.Reason))
	}
	return rows
}

func TestCancelUndoesAFailedRun(t *testing.T) {
	t.Parallel()
	var j journal
	engine := harness.Engine(t, flow.New("f", j.stage("a", succeed), flow.New("inner", j.stage("b", succeed), j.stage("c", fail))).Strategy(flow.IgnoreOnError))
	id := harness.Begin(t, engine, "f", nil)
	harness.Finish(t, engine, id, flow.Failed)
	j.take()
	cancel(t, engine, id)
	assert.Equal(t, []string{"undo b", "undo a"}, j.take())
	assert.Len(t, cancel(t, engine, id).Attempts, 1)
	assert.Empty(t, j.take())
}

func TestATerminatedRunCanBeUndoneOrContinued(t *testing.T) {
	t.Parallel()
	for name, want := range map[string][]string{"cancel": {"stopped b", "undo b", "undo a"}, "retry": {"stopped b", "b", "c"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var j journal
			var second atomic.Bool
			engine := harness.Engine(t, flow.New("f", j.stage("a", succeed), j.stage("b", func(ctx *flow.Context) error {
				if second.Swap(true) {
					return nil
				}
				return j.hang(ctx)
			}), j.stage("c", succeed)))
			id := harness.Begin(t, engine, "f", nil)
			harness.Until(t, "b runs", func() bool { return j.has("b") })
			j.take()
			require.NoError(t, engine.Client().TerminateWorkflow(harness.Context(t), engine.WorkflowID(id), "", "test"))
			report := harness.Finish(t, engine, id, flow.Failed)
			assert.Equal(t, "-> Stage: a |> SUCCESS\n-> Stage: b |> FAILED with [Terminated]: the run was terminated\n-> Stage: c |> PENDING\n", report.String())
			if name == "cancel" {
				cancel(t, engine, id)
			} else {
				retry(t, engine, id, flow.Success)
			}
			assert.Equal(t, want, j.take())
		})
	}
}

func TestRetryForgetsNothingThatAnUndoNeeds(t *testing.T) {
	t.Parallel()
	for name, retried := range map[string]bool{"the retry fails too": true, "the retry never begins": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var j journal
			var tried atomic.Bool
			halfDone := flow.Func("b", func(ctx *flow.Context) error {
				if tried.Swap(true) {
					return errBroken
				}
				return cmp.Or(ctx.Set("made", "R1"), j.hang(ctx))
			}).Timeout(50 * time.Millisecond).OnCancel(func(ctx *flow.Context) error {
				made, err := flow.Key[string]("made").Get(ctx)
				j.note("undo "+made, ctx)
				return err
			})
			config := harness.Config(t, flow.New("f", flow.New("inner", j.stage("a", succeed), halfDone)).Strategy(flow.IgnoreOnError))
			first, engine := harness.Start(t, config), harness.Dial(t, config)
			id := harness.Begin(t, engine, "f", nil)
			harness.Finish(t, engine, id, flow.Failed)
			j.take()
			if retried {
				retry(t, engine, id, flow.Failed)
			}
			harness.Stop(t, first)
			if !retried {
				require.NoError(t, engine.Retry(harness.Context(t), id))
			}
			require.NoError(t, engine.Cancel(harness.Context(t), id))
			harness.Start(t, config)
			harness.Finish(t, engine, id, flow.Cancelled)
			assert.Equal(t, []string{"undo R1", "undo a"}, j.take())
		})
	}
}

func TestAFlowWhoseParametersFailFollowsItsStrategy(t *testing.T) {
	t.Parallel()
	var j journal
	engine := harness.Engine(t, flow.New("f", j.stage("a", succeed)).OnCancel(j.action("alert", succeed)).
		WithFunc(func(*flow.Context) (flow.Params, error) { return nil, errBroken }))
	report := harness.Finish(t, engine, harness.Begin(t, engine, "f", nil), flow.Cancelled)
	assert.Equal(t, flow.Skipped, report.Stage("a").Status)
	assert.Equal(t, []string{"alert"}, j.take())
}

func TestRetryRepeatsOnlyWhatFailedInAHook(t *testing.T) {
	t.Parallel()
	var j journal
	var fixed atomic.Bool
	engine := harness.Engine(t, flow.New("f", flow.Func("a", fail)).
		Hook(flow.HookCancel, flow.Parallel("amends", j.stage("voucher", succeed), j.stage("mail", failUntil(&fixed)))))
	id := harness.Begin(t, engine, "f", nil)
	harness.Finish(t, engine, id, flow.CancellationFailed)
	j.take()
	fixed.Store(true)
	retry(t, engine, id, flow.Cancelled)
	assert.Equal(t, []string{"mail"}, j.take())
	assert.Equal(t, j.keys["mail"][0], j.keys["mail"][1])
}
