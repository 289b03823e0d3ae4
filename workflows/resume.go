package workflows

import (
	"slices"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

// stopTime is long enough for a stage to learn that its run is gone, and to be killed if it ignores that.
const stopTime = HeartbeatTimeout

// Resumption is a request for one more attempt of a closed run.
type Resumption struct {
	// Undo asks for the run to be undone. Otherwise it is retried.
	Undo bool `json:"undo,omitempty"`
	// Previous is how the closed attempt ended.
	Previous flow.Attempt `json:"previous"`
}

// Resume returns the input of the next attempt. It changes nothing in the run.
func (r *Run) Resume(request Resumption) (*Input, error) {
	raw, err := marshal(r.input)
	if err != nil {
		return nil, err
	}
	next := &Input{}
	if err := unmarshal(raw, next); err != nil {
		return nil, err
	}
	state := next.State
	state.Attempts, state.Waits, state.Full = append(state.Attempts, request.Previous), 0, false
	if r.gate.inFlight > 0 {
		state.NotBefore = request.Previous.Ended.Add(stopTime)
	}
	switch {
	case request.Previous.Status == flow.Cancelled:
		next.State = &State{Started: state.Started, Attempts: state.Attempts, Queued: state.Queued, Tokens: state.Tokens, Winners: state.Winners, Streams: state.Streams}
		r.root.restart(next.State, state.Root, 0)
	case request.Undo || request.Previous.Status == flow.CancellationFailed:
		state.Cancelled = state.Cancelled || request.Undo
		r.root.forgetFailedUndos(state, state.Root)
	case !state.Cancelled:
		r.root.forgetFailure(state, state.Root)
	}
	return next, nil
}

// forgetFailure clears from a copy of the step's record whatever must happen again for the run to go on.
func (s *Step) forgetFailure(state *State, kept *record) {
	switch {
	case s.undoing || s.status == flow.CancellationFailed:
		s.forgetFailedUndos(state, kept)
	case s.status.Succeeded() && s.parent != nil, s.status == flow.Skipped && kept.Began != 0:
	case s.status == flow.Cancelled || s.status == flow.CancellationIgnored:
		s.restart(state, kept, kept.Round+1)
	case s.shape.Kind == flow.KindWait && s.hasOpenBatch():
		// The stream goes on within its batch. Its siblings have given their arrivals back.
		kept.Began, kept.Ended, kept.Calls, kept.Resumed = 0, 0, nil, true
		for i, child := range s.children {
			if child.hasOpenBatch() {
				child.forgetFailure(state, kept.Children[i])
			} else {
				child.restart(state, kept.Children[i], kept.Children[i].Round)
			}
		}
	case s.shape.Kind == flow.KindWait || s.status == flow.Skipped:
		// A wait that did not end has given its arrivals back, so all of it begins again.
		s.restart(state, kept, kept.Round)
	default:
		kept.Resumed = kept.Resumed || kept.Began != 0
		kept.Began, kept.Ended, kept.Hooks = 0, 0, nil
		for _, name := range values.Keys(kept.Calls) {
			if call := kept.Calls[name]; name == MethodExecute {
				kept.Calls[name] = call.leftover()
			} else if call.Fault != nil || name == verifyCall {
				delete(kept.Calls, name)
			}
		}
		for i, child := range s.children {
			child.forgetFailure(state, kept.Children[i])
		}
	}
}

// leftover is what a further attempt of a stage that did not succeed begins with: what it wrote, and its need to be undone.
func (o *outcome) leftover() *outcome {
	left := &outcome{Undo: o.Undo || o.Calling}
	// The changes of a call that ended well are what made the stage fail, by not fitting.
	if !o.Done || o.Fault != nil {
		left.Changes = o.Changes
	}
	return left
}

// restart empties a copy of the step's record. The queues offer its waits the same arrivals again.
func (s *Step) restart(state *State, kept *record, round int) {
	*kept = record{Round: round}
	s.walk(func(step *Step) bool {
		if step.wait != nil {
			state.forget(step.path)
			step.outliveUndo(state)
		}
		return true
	})
}

func (s *Step) outliveUndo(state *State) {
	if committed := s.record.Calls[progressCall]; committed != nil && committed.Value != nil {
		put(&state.Streams, s.path, committed)
	}
	if s.shape.Trigger.Join == flow.JoinAny {
		if i := slices.IndexFunc(s.children, func(child *Step) bool { return child.anyWait((*Step).keepsArrivals) }); i >= 0 {
			put(&state.Winners, s.path, s.children[i].id)
		}
	}
}

func put[V any](entries *map[string]V, key string, value V) {
	if *entries == nil {
		*entries = map[string]V{}
	}
	(*entries)[key] = value
}

// forgetFailedUndos clears from a copy of the step's record the cancels that failed, and the hooks that said so.
func (s *Step) forgetFailedUndos(state *State, kept *record) {
	if call := kept.Calls[MethodCancel]; call != nil && call.Fault != nil {
		delete(kept.Calls, MethodCancel)
	}
	delete(kept.Hooks, flow.HookCancelError)
	for _, hook := range s.hooks {
		if hook.hook == flow.HookCancel && hook.fault != nil {
			hook.forgetFailure(state, kept.Hooks[flow.HookCancel])
		}
	}
	for i, child := range s.children {
		child.forgetFailedUndos(state, kept.Children[i])
	}
}
