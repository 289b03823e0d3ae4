package flow

import (
	"maps"
	"slices"
	"time"
)

// As gives the node another id.
func (n *Node) As(id string) *Node { return n.with(func(n *Node) { n.shape.ID = id }) }

// With sets parameters for the node and all below it. On a top-level flow they are defaults.
func (n *Node) With(params Params) *Node {
	data, err := params.Encode()
	return n.mistaken(err).with(func(n *Node) {
		merged := Data{}
		maps.Copy(merged, n.shape.Params)
		maps.Copy(merged, data)
		n.shape.Params = merged
	})
}

// WithFunc sets parameters that are computed when the run reaches the node. They override those of [Node.With].
func (n *Node) WithFunc(params func(ctx *Context) (Params, error)) *Node {
	return n.Compute(FuncParams, erase(params))
}

// Require names parameters without which the node does not start.
func (n *Node) Require(params ...string) *Node {
	return n.with(func(n *Node) { n.shape.Required = slices.Concat(n.shape.Required, params) })
}

// If skips the node unless condition holds. The condition sees the parameters of the enclosing node.
func (n *Node) If(condition func(ctx *Context) (bool, error)) *Node {
	return n.Compute(FuncIf, erase(condition))
}

// Timeout limits each attempt of a stage, or the whole of any other node. Running out of time is a failure.
func (n *Node) Timeout(limit time.Duration) *Node {
	return n.with(func(n *Node) { n.shape.Timeout = limit })
}

// Inline runs the stage, or every stage of the group, as a local activity: about
// ten times cheaper, but after a crash all inline stages since the last record run again.
func (n *Node) Inline() *Node { return n.with(func(n *Node) { n.shape.Inline = true }) }

// TaskQueue sends the stage, or every stage of the group, to the workers that serve the named queue.
func (n *Node) TaskQueue(name string) *Node {
	return n.with(func(n *Node) { n.shape.TaskQueue = name })
}

// Retry tries a stage again after its own failure.
func (n *Node) Retry(retry Retry) *Node {
	return n.only("Retry", KindStage).with(func(n *Node) { n.shape.Retry = retry })
}

// Once keeps a stage that a worker's death cut off from running again. It counts as interrupted.
func (n *Node) Once() *Node {
	return n.only("Once", KindStage).with(func(n *Node) { n.shape.Once = true })
}

// OnRecover gives a stage a second chance after its last attempt has failed.
func (n *Node) OnRecover(action Action) *Node {
	return n.only("OnRecover", KindStage).withCode(func(code *Code) { code.Recover = action })
}

// OnCancel sets the undo of a stage. On a flow it is short for the [HookCancel] hook with one function.
func (n *Node) OnCancel(action Action) *Node {
	if n.shape.Kind == KindFlow {
		return n.Hook(HookCancel, Func(string(HookCancel), action))
	}
	return n.only("OnCancel", KindStage, KindFlow).withCode(func(code *Code) { code.Cancel = action })
}

// Listen sets a stage's listeners.
func (n *Node) Listen(listeners Listeners) *Node {
	return n.only("Listen", KindStage).withCode(func(code *Code) { code.Listeners = listeners })
}

// CancelIfFailed makes a stage that failed be undone too, when decide says so. A nil decide always does.
func (n *Node) CancelIfFailed(decide func(ctx *Context) bool) *Node {
	if decide == nil {
		decide = func(*Context) bool { return true }
	}
	return n.only("CancelIfFailed", KindStage).withCode(func(code *Code) { code.CancelIfFailed = decide })
}

// KeepIfFailed leaves a group in which a branch failed as it is when the flow is undone.
func (n *Node) KeepIfFailed() *Node {
	return n.only("KeepIfFailed", KindParallel, KindForEach).with(func(n *Node) { n.shape.KeepIfFailed = true })
}

// Limit sets how many branches or items run at a time.
func (n *Node) Limit(limit int) *Node {
	return n.only("Limit", KindParallel, KindForEach).with(func(n *Node) { n.shape.Limit = limit })
}

// FailFast interrupts the other branches or items as soon as one fails.
func (n *Node) FailFast() *Node {
	return n.only("FailFast", KindParallel, KindForEach).with(func(n *Node) { n.shape.FailFast = true })
}

// Strategy sets what a flow does after a failure. A nested flow with none takes its parent's.
func (n *Node) Strategy(strategy Strategy) *Node {
	return n.only("Strategy", KindFlow).with(func(n *Node) { n.shape.Strategy = strategy })
}

// Hook makes a flow run stage at the given moment.
func (n *Node) Hook(hook Hook, stage Stage) *Node {
	return n.only(string(hook), KindFlow).with(func(n *Node) {
		hooks := map[Hook]*Node{}
		maps.Copy(hooks, n.hooks)
		hooks[hook] = From(stage)
		n.hooks = hooks
	})
}
