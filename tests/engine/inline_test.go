package engine

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
)

// Temporal would by itself end the workflow task after 8 seconds, and these stages take 6.
func slowInlineRow(done, undone *atomic.Int32) (stages []flow.Stage) {
	for i := range 60 {
		stages = append(stages, flow.Func(fmt.Sprint("s", i), func(*flow.Context) error {
			time.Sleep(100 * time.Millisecond)
			done.Add(1)
			return nil
		}).OnCancel(func(*flow.Context) error { undone.Add(1); return nil }).Inline())
	}
	return stages
}

func TestARowOfInlineStagesCanBeStopped(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(row *flow.Node) *flow.Node{
		"by a timeout": func(row *flow.Node) *flow.Node { return flow.New("f", row).Timeout(time.Second) },
		"by a sibling": func(row *flow.Node) *flow.Node {
			return flow.New("f", flow.Parallel("p", row, flow.Func("bad", fail)).FailFast())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var done, undone atomic.Int32
			engine := harness.Engine(t, build(flow.New("row", slowInlineRow(&done, &undone)...)))
			report := harness.Finish(t, engine, harness.Begin(t, engine, "f", nil), flow.Cancelled)
			assert.Equal(t, flow.Skipped, report.Stage("s59").Status)
			assert.Equal(t, done.Load(), undone.Load())
		})
	}
}

// The server refuses the task that would end the run, since a cancellation came during it, and its inline stages are not recorded.
func TestACancellationDuringTheLastInlineStageUndoesThemAll(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"known to the client", "known to the worker only", "planned"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var j journal
			var engine *starter.Engine
			row := flow.New("row", j.stage("a", succeed), j.stage("b", func(ctx *flow.Context) error {
				return engine.Client().CancelWorkflow(ctx, engine.WorkflowID(ctx.RunID), "")
			}))
			stage := row.Inline()
			if name == "planned" {
				stage = flow.Dynamic("plan", func(*flow.Context) (*flow.Node, error) { return row.Inline(), nil }, row)
			}
			config := harness.Config(t, flow.New("f", stage))
			if engine = harness.Start(t, config).Engine(); name == "known to the worker only" {
				engine = harness.Dial(t, config)
			}
			harness.Finish(t, engine, harness.Begin(t, engine, "f", nil), flow.Cancelled)
			assert.Equal(t, []string{"undo b", "undo a"}, last(j.take(), 2))
		})
	}
}

func TestNoStageBeginsAfterAnInlineOneHasUsedUpTheTime(t *testing.T) {
	t.Parallel()
	var j journal
	slow := j.stage("slow", func(*flow.Context) error { time.Sleep(2 * time.Second); return nil }).Inline()
	engine := harness.Engine(t, flow.New("f", slow, j.stage("late", succeed)).Timeout(time.Second))
	assert.Equal(t, flow.Skipped, harness.Finish(t, engine, harness.Begin(t, engine, "f", nil), flow.Cancelled).Stage("late").Status)
}

func TestACancelledRunThatLostNothingBeginsNoInlineStage(t *testing.T) {
	t.Parallel()
	var j journal
	config := harness.Config(t, flow.New("f", j.stage("a", succeed), j.stage("b", succeed)).Inline())
	engine := harness.Dial(t, config)
	id := harness.Begin(t, engine, "f", nil)
	require.NoError(t, engine.Cancel(harness.Context(t), id))
	harness.Start(t, config)
	assert.Equal(t, flow.Skipped, harness.Finish(t, engine, id, flow.Cancelled).Stage("a").Status)
	assert.Empty(t, j.take())
}
