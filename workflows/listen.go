package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const waitCall = "wait"

// waitState is one wait while it is part of a run.
type waitState struct {
	trigger queue.Trigger
	// firstToken is that of the wait's first registration.
	firstToken int64
	received
	seen map[string]bool
	// live is true from the wait's registration until it is settled.
	live bool
	lost bool
	// listening is true until the wait has fired or been stopped, and answered once the queues have replied to a closing trigger.
	listening, answered bool
	// overdue keeps a stream whose events never pause from putting off its deadline for ever.
	overdue bool
}

// received is what a wait remembers.
type received struct {
	Arrivals []flow.Arrival `json:"arrivals,omitempty"`
	Checked  bool           `json:"checked,omitempty"`
}

func (w *waitState) accept(offer queue.Offer) {
	w.Checked, w.answered = w.Checked || offer.Checked, w.answered || offer.Last
	for _, arrival := range offer.Arrivals {
		key := queue.Key(arrival)
		if !w.seen[key] && (w.trigger.Stream || len(w.Arrivals) < w.trigger.Wants()) {
			w.seen[key] = true
			w.Arrivals = append(w.Arrivals, withPath(arrival))
		}
	}
}

func (w *waitState) fired() bool { return w.Checked || len(w.Arrivals) >= w.trigger.Wants() }

func (w *waitState) gotAfter(moment time.Time) bool {
	return slices.ContainsFunc(w.Arrivals, func(arrival flow.Arrival) bool { return arrival.Added.After(moment) })
}

// kept is what the wait consumes if its cascade fires.
func (w *waitState) kept() []flow.Arrival {
	if w.lost {
		return nil
	}
	return w.Arrivals
}

func (w *waitState) result(trigger flow.Trigger) flow.Waited {
	result := flow.Waited{Count: w.trigger.Before + len(w.Arrivals), Checked: w.Checked}
	switch {
	case len(w.Arrivals) == 0:
	case trigger.Count == 0 && !w.trigger.Stream:
		result.Arrival = &w.Arrivals[0]
	case trigger.File != "":
		result.Files = w.Arrivals
	default:
		result.Events = w.Arrivals
	}
	return result
}

// listen arms a single wait and returns when it has fired or been stopped.
func (s *Step) listen(ctx workflow.Context, scope *Scope) error {
	wait := s.wait
	if err := s.describe(ctx, scope, &wait.trigger); err != nil {
		return err
	}
	outcome := s.record.call(waitCall)
	if outcome.Done {
		wait.live = !s.cascadeRoot().record.call(waitCall).Done
		return recall(outcome, &wait.received)
	}
	wait.live, wait.listening, wait.seen = true, true, map[string]bool{}
	s.run.mail.arm(ctx, wait)
	var err error
	if wait.trigger.File == "" && wait.trigger.Event == "" {
		err = s.awaitTime(ctx)
	} else {
		err = workflow.Await(ctx, wait.fired)
	}
	wait.listening = false
	put(&s.run.state.Unsettled, s.path, true)
	s.remember(ctx, outcome, wait.received, err)
	return outcome.err()
}

func (s *Step) awaitTime(ctx workflow.Context) error {
	if err := awaitUntil(ctx, s.wait.trigger.Due, s.path, func() bool { return s.wait.Checked }); err != nil {
		return err
	}
	return s.cascadeRoot().catchUp(ctx)
}

// describe fills in what the queues need to know of the wait.
func (s *Step) describe(ctx workflow.Context, scope *Scope, trigger *queue.Trigger) error {
	run, spec := s.run, s.shape.Trigger
	trigger.Wait = queue.Wait{Run: run.id, Stage: s.path}
	trigger.Flow, trigger.Attempt, trigger.Since, trigger.Started = run.flow, len(run.state.Attempts), s.began(), run.state.Started
	trigger.File, trigger.Event, trigger.Count, trigger.From = spec.File, spec.Event, spec.Count, spec.From
	trigger.Stream = s.shape.Kind == flow.KindStream
	if spec.File == "" && spec.Event == "" {
		trigger.Due = s.began().Add(spec.For)
	}
	root := s.cascadeRoot()
	if root != s {
		trigger.Root = root.path
	}
	for around := s; around != nil; around = around.parent {
		if around.shape.Timeout > 0 && (trigger.Deadline.IsZero() || around.deadline().Before(trigger.Deadline)) {
			trigger.Deadline = around.deadline()
		}
		if around.hook != "" {
			break // nothing outside a hook can stop it
		}
	}
	if s.shape.Has(flow.FuncCheck) {
		trigger.StuckAfter = cmp.Or(spec.StuckAfter, flow.DefaultStuckAfter)
		trigger.Check, _ = marshal(s.newCall(flow.FuncCheck, scope.data)) // all of it was JSON before
	}
	if err := s.Compute(ctx, scope, flow.FuncWhere, &trigger.Where); err != nil {
		return err
	}
	if err := s.Compute(ctx, scope, flow.FuncKey, &trigger.Key); err != nil {
		return err
	}
	if err := s.Compute(ctx, scope, flow.FuncTime, &trigger.Due); err != nil {
		return err
	}
	return trigger.Validate()
}

func keysOf(arrivals []flow.Arrival) []string {
	keys := make([]string, len(arrivals))
	for i, arrival := range arrivals {
		keys[i] = queue.Key(arrival)
	}
	return keys
}
