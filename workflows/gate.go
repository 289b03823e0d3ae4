package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// When a run continues as new. Past the soft marks it does so at a moment when
// nothing is in flight. Past the hard ones it holds back new calls to make such a moment.
const (
	hardEvents           = 16_000
	softBytes, hardBytes = 4 << 20, 8 << 20
)

// Quick branches get through sooner a few at a time: the server's work for each call grows with the calls
// in flight, and it fails a workflow task during which more than 50 end. Slow ones soon get a wider window.
const (
	firstWindow = 48
	windowPause = 200 * time.Millisecond
)

// maxBranches bounds the branches that are under way at once, since each can hold a timer.
const maxBranches = 10_000

// gate admits calls so that the run stays inside Temporal's limits.
type gate struct {
	// inFlight counts calls, queued those that wait at the gate, and starting the branches that have not run yet.
	inFlight, queued, starting int
	branches                   int
	// window is how many calls new branches can add up to, once it has been widened. Ended counts the calls so far.
	window, ended int
	watching      bool
	// closed is set when the run is to continue as new.
	closed     bool
	softEvents func() int
	// base is the history's length when the first call ended. What came before only restored the last history's timers.
	base int

	// inline counts the inline calls under way, and stopping the stops that are pending.
	inline, stopping int
	task             inlineTask
	recording        bool
}

// enter waits for room for one call. It fails only when ctx is cancelled.
func (g *gate) enter(ctx workflow.Context) error {
	return g.enterWhen(ctx, func() bool { return g.admits(ctx, false) })
}

func (g *gate) enterWhen(ctx workflow.Context, ready func() bool) error {
	g.queued++
	err := workflow.Await(ctx, func() bool {
		g.review(ctx)
		return ctx.Err() != nil || !g.closed && g.inFlight < flow.MaxInFlight && ready()
	})
	g.queued--
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		g.inFlight++
	}
	return err
}

// review closes the gate if the history has grown long enough.
func (g *gate) review(ctx workflow.Context) {
	info := workflow.GetInfo(ctx)
	events, bytes := info.GetCurrentHistoryLength()-g.base, info.GetCurrentHistorySize()
	hard, soft := events > hardEvents || bytes > hardBytes, events > g.softEvents() || bytes > softBytes
	g.closed = g.closed || g.base > 0 && (hard || soft && g.inFlight == 0)
}

func (g *gate) leave(ctx workflow.Context) {
	g.inFlight--
	g.ended++
	g.base = cmp.Or(g.base, workflow.GetInfo(ctx).GetCurrentHistoryLength())
}

// hasRoom reports whether one more branch is worth starting.
func (g *gate) hasRoom(ctx workflow.Context) bool {
	if g.inFlight+g.queued+g.starting < cmp.Or(g.window, firstWindow) {
		return g.branches < maxBranches
	}
	if !g.watching && g.window < flow.MaxInFlight {
		g.watching = true
		workflow.Go(ctx, g.widenIfSlow)
	}
	return false
}

// widenIfSlow lets more branches start if those under way do not turn over quickly.
func (g *gate) widenIfSlow(ctx workflow.Context) {
	window, before := cmp.Or(g.window, firstWindow), g.ended
	if sleepUntil(ctx, workflow.Now(ctx).Add(windowPause), "start more branches") == nil && g.ended-before < window {
		g.window = min(4*window, flow.MaxInFlight)
	}
	g.watching = false
}

// drained reports whether the run can continue as new now.
func (g *gate) drained() bool { return g.closed && g.inFlight == 0 }
