package engine

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
)

func TestCancelUndoesWhateverTheStrategy(t *testing.T) {
	t.Parallel()
	var j journal
	release := make(chan struct{})
	slowUndo := flow.Func("a", j.action("a", succeed)).OnCancel(j.action("undo a", func(ctx *flow.Context) error {
		<-release
		return ctx.Err()
	}))
	engine := harness.Engine(t, flow.New("f", slowUndo, flow.New("inner", j.stage("b", succeed), j.stage("c", j.hang), j.stage("d", succeed))).
		Strategy(flow.IgnoreOnError).Hook(flow.HookError, j.stage("on error", succeed)).OnCancel(j.action("on cancel", succeed)))
	id := harness.Begin(t, engine, "f", nil)
	harness.Until(t, "c runs", func() bool { return j.has("c") })
	require.NoError(t, engine.Cancel(harness.Context(t), id))
	harness.Until(t, "the undo reaches a", func() bool { return j.has("undo a") })
	require.NoError(t, engine.Cancel(harness.Context(t), id), "a second request must not touch the undo")
	close(release)

	report := harness.Finish(t, engine, id, flow.Cancelled)
	assert.Equal(t, []string{"a", "b", "c", "stopped c", "undo c", "undo b", "undo a", "on cancel"}, j.take())
	assert.Equal(t, flow.Skipped, report.Stage("d").Status)
	assert.Equal(t, flow.FailureCancelled, report.Failure.Type)
}

func TestFailFastStopsBranchesBeforeItUndoesThem(t *testing.T) {
	t.Parallel()
	var j journal
	failLater := func(*flow.Context) error {
		for !j.has("slow") {
			time.Sleep(time.Millisecond)
		}
		return errBroken
	}
	engine := harness.Engine(t, flow.New("f", flow.Parallel("p", j.stage("slow", j.hang), flow.Func("bad", failLater), j.stage("late", succeed)).Limit(2).FailFast()))
	report := harness.Finish(t, engine, harness.Begin(t, engine, "f", nil), flow.Cancelled)
	assert.Equal(t, []string{"slow", "stopped slow", "undo slow"}, j.take())
	assert.Equal(t, "p/bad", report.Failure.Stage)
	assert.Equal(t, flow.Skipped, report.Stage("late").Status)
}

func TestTimeoutsAreFailuresThatFollowTheStrategy(t *testing.T) {
	t.Parallel()
	var stage, undone, left journal
	engine := harness.Engine(t,
		flow.New("stage", stage.stage("a", stage.hang).Timeout(50*time.Millisecond).Retry(flow.Retry{Attempts: 2, Backoff: time.Millisecond})),
		flow.New("undone", undone.stage("a", succeed), flow.New("inner", undone.stage("b", undone.hang)).Timeout(2*time.Second)),
		flow.New("left", left.stage("a", left.hang)).Timeout(2*time.Second).Strategy(flow.IgnoreOnError).Hook(flow.HookError, left.stage("alert", succeed)))
	ids := []string{harness.Begin(t, engine, "stage", nil), harness.Begin(t, engine, "undone", nil), harness.Begin(t, engine, "left", nil)}

	assert.Equal(t, "stage a: timed out after 50ms", harness.Finish(t, engine, ids[0], flow.Cancelled).Error)
	assert.Equal(t, []string{"a", "stopped a", "a", "stopped a", "undo a"}, stage.take())
	assert.Equal(t, stage.keys["a"][0], stage.keys["a"][1])
	assert.NotEqual(t, stage.keys["a"][0], stage.keys["undo a"][0])

	assert.Equal(t, "stage inner/b: flow inner timed out after 2s", harness.Finish(t, engine, ids[1], flow.Cancelled).Error)
	assert.Equal(t, []string{"undo b", "undo a"}, last(undone.take(), 2))
	harness.Finish(t, engine, ids[2], flow.Failed)
	assert.Equal(t, []string{"alert"}, last(left.take(), 1))
}

func last(entries []string, count int) []string { return entries[max(0, len(entries)-count):] }

func TestAStageThatIsCutOffRunsAgainUnlessOnce(t *testing.T) {
	t.Parallel()
	var j journal
	var attempts []int
	again := j.stage("again", func(ctx *flow.Context) error {
		if attempts = append(attempts, ctx.Attempt); ctx.Attempt == 1 {
			return j.hang(ctx)
		}
		return nil
	})
	config := harness.Config(t, flow.New("again", again), flow.New("once", j.stage("once", j.hang).Once()))
	first, engine := harness.Start(t, config), harness.Dial(t, config)
	repeated, once := harness.Begin(t, engine, "again", nil), harness.Begin(t, engine, "once", nil)
	harness.Until(t, "both run", func() bool { return j.has("again") && j.has("once") })
	harness.Stop(t, first)
	j.take()
	harness.Start(t, config)

	harness.Finish(t, engine, repeated, flow.Success)
	assert.Equal(t, flow.FailureInterrupted, harness.Finish(t, engine, once, flow.Cancelled).Failure.Type)
	assert.ElementsMatch(t, []string{"again", "undo once"}, j.take())
	assert.Equal(t, []int{1, 2}, attempts)
	assert.Equal(t, j.keys["again"][0], j.keys["again"][1])
}

func TestStoppingAWorkerInALocalCallUndoesNothing(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(slow flow.Action) *flow.Node{
		"inline stage": func(slow flow.Action) *flow.Node { return flow.New("f", flow.Func("a", slow).Inline()) },
		"row of inline stages": func(slow flow.Action) *flow.Node {
			return flow.New("f", flow.Func("a", slow), flow.Func("b", succeed)).Inline()
		},
		"middle of a row": func(slow flow.Action) *flow.Node {
			return flow.New("f", flow.Func("b", succeed), flow.Func("a", slow), flow.Func("c", succeed)).Inline()
		},
		"condition": func(slow flow.Action) *flow.Node {
			return flow.New("f", flow.Func("a", succeed).If(func(ctx *flow.Context) (bool, error) { return true, slow(ctx) }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var j journal
			config := harness.Config(t, build(j.action("a", j.hang)))
			first, engine := harness.Start(t, config), harness.Dial(t, config)
			id := harness.Begin(t, engine, "f", nil)
			harness.Until(t, "a runs", func() bool { return j.has("a") })
			harness.Stop(t, first)
			assert.Equal(t, []string{"a", "stopped a"}, j.take())

			config.Flows = []*flow.Node{build(j.action("a", succeed))}
			harness.Start(t, config)
			harness.Finish(t, engine, id, flow.Success)
			assert.Equal(t, []string{"a"}, j.take())
			assert.Equal(t, j.keys["a"][0], j.keys["a"][1])
		})
	}
}

func TestARemovedGoStageFailsItsCallAndSaysSo(t *testing.T) {
	t.Parallel()
	config := harness.Config(t, flow.New("f", flow.WaitEvent("go", "go"), flow.Func("old", succeed)))
	first, engine := harness.Start(t, config), harness.Dial(t, config)
	id := harness.Begin(t, engine, "f", nil)
	harness.Until(t, "it waits", func() bool { return len(triggers(t, engine)) == 1 })
	harness.Stop(t, first)
	config.Flows = []*flow.Node{flow.New("f", flow.Func("new", succeed))}
	harness.Start(t, config)
	send(t, engine, starter.Event{Name: "go"})
	assert.Contains(t, harness.Finish(t, engine, id, flow.Cancelled).Error, "f/old is not registered on this worker")
}

func TestAStageGoesToItsTaskQueueWithALargeContext(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 200_000)
	config := harness.Config(t, flow.New("f",
		flow.Func("write", func(ctx *flow.Context) error { return ctx.Set("large", large) }),
		flow.Func("read", func(ctx *flow.Context) error {
			got, err := flow.Key[string]("large").Get(ctx)
			return cmp.Or(err, ctx.Set("same", got == large))
		}).TaskQueue("gpu")))
	config.TaskQueues = []string{"default"}
	engine := harness.Start(t, config).Engine()
	id := harness.Begin(t, engine, "f", nil)
	assert.Equal(t, flow.InProgress, harness.Reach(t, engine, id, "read", flow.InProgress).Status)
	config.TaskQueues = []string{"gpu"}
	harness.Start(t, config)
	assert.Equal(t, "true", string(harness.Finish(t, engine, id, flow.Success).Data["same"]))
}

func triggers(t *testing.T, engine *starter.Engine) []starter.Trigger {
	found, err := engine.Triggers(harness.Context(t))
	require.NoError(t, err)
	return found
}

func send(t *testing.T, engine *starter.Engine, events ...starter.Event) {
	_, err := engine.Send(harness.Context(t), events...)
	require.NoError(t, err)
}
