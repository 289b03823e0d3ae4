package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// Inline calls are recorded with their workflow task, whose size Temporal limits to 4 MiB.
const (
	inlineBudget = 2 << 20
	// inlineOverhead is a generous size for the marker of one call, which also bounds their number.
	inlineOverhead = 2 << 10
	inlineReserve  = flow.MaxInlineOutput + 4*flow.MaxErrorMessage
)

const (
	// inlineTime is how long one workflow task goes on starting inline calls. Until it
	// ends, the run learns of no cancellation or timer, and starts no ordinary stage.
	inlineTime = 250 * time.Millisecond
	// redoTime replaces it for a task that repeats a lost one, and must get at least as far.
	redoTime = 20 * inlineTime
)

// inlineTask is the gate's account of the inline calls of one workflow task.
type inlineTask struct {
	// history is the history's length during the task.
	history int
	began   time.Time
	size    int
	redo    bool
}

func (g *gate) thisTask(ctx workflow.Context) *inlineTask {
	if length := workflow.GetInfo(ctx).GetCurrentHistoryLength(); length != g.task.history {
		g.task = inlineTask{history: length}
	}
	return &g.task
}

func (g *gate) inlineFits(ctx workflow.Context) bool {
	task, limit := g.thisTask(ctx), inlineTime
	if task.redo {
		limit = redoTime
	}
	return task.size+(g.inline+1)*inlineReserve <= inlineBudget && (task.began.IsZero() || workflow.Now(ctx).Sub(task.began) < limit)
}

func (g *gate) enterInline(ctx workflow.Context) error {
	for {
		ready := func() bool { return g.admits(ctx, true) && !g.recording && (g.inlineFits(ctx) || g.inline == 0) }
		if err := g.enterWhen(ctx, ready); err != nil {
			return err
		}
		if g.inlineFits(ctx) {
			g.task.began = cmp.Or(g.task.began, workflow.Now(ctx))
			g.inline++
			return nil
		}
		g.recording = true
		err := errand(ctx, RecordActivity).Get(ctx, nil)
		g.recording, g.task = false, inlineTask{}
		g.leave(ctx)
		if err != nil {
			return err
		}
	}
}

func (g *gate) leaveInline(ctx workflow.Context, size int) {
	g.thisTask(ctx).size += size + inlineOverhead
	g.inline--
	g.leave(ctx)
}

// admits reports whether work can begin. While a stop is pending, only lost inline work can.
func (g *gate) admits(ctx workflow.Context, inline bool) bool {
	return g.stopping == 0 || inline && g.thisTask(ctx).redo
}

// stop stops work that can hold inline stages. If the run's last workflow task was lost, so is the
// record of the inline stages in it. Those run again first, or nothing would know to undo them.
func (r *Run) stop(ctx workflow.Context, work *stopper, kind, message string) {
	if work.pending || work.reason != nil {
		return
	}
	if !r.hasInline && r.input.Shape != nil {
		work.stop(kind, message)
		return
	}
	g := r.gate
	work.pending = true
	g.stopping++
	g.inFlight++
	workflow.Go(detach(ctx), func(ctx workflow.Context) {
		var lost bool
		_ = callLocally(ctx, LostActivity, "look for lost inline stages", struct{}{}, &lost) // it is tried until it succeeds
		if lost {
			g.thisTask(ctx).redo = true
			_ = errand(ctx, RecordActivity).Get(ctx, nil) // its answer comes when this task has ended
		}
		work.stop(kind, message)
		g.stopping--
		g.leave(ctx)
	})
}
