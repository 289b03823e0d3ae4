package workflows

import (
	"cmp"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// waitKind waits for files, events or a time, or for all or any of other waits.
//
// The queues only hold an arrival for a wait. It is consumed when the outermost
// wait has fired and settles with them, so a wait that loses or fails takes nothing.
type waitKind struct{}

func (waitKind) Execute(ctx workflow.Context, step *Step, scope *Scope) error {
	step.status, step.wait = flow.Waiting, &waitState{}
	var err error
	if step.shape.Trigger.Join == "" {
		err = step.listen(ctx, scope)
	} else {
		err = step.cascade(ctx, scope)
	}
	err = step.concludeWait(scope, err)
	if step.cascadeRoot() == step {
		step.settle(ctx, err == nil)
	} else {
		step.withdraw(ctx)
	}
	return err
}

func (waitKind) Skip(ctx workflow.Context, step *Step, scope *Scope) {
	SkipAll(ctx, step.Children(), scope)
}

func (waitKind) Cancel(ctx workflow.Context, step *Step, scope *Scope) error {
	// Only a stream among the children can have something to undo.
	if err := Reverse(ctx, step.children, scope); err != nil {
		return err
	}
	step.nothingToUndo()
	return nil
}

func (s *Step) nothingToUndo() {
	if s.fault != nil {
		s.SetStatus(flow.Failed)
	} else {
		s.SetStatus(flow.CancellationIgnored)
	}
}

// concludeWait writes the wait's result, and turns its own timeout into a failure that names what is missing.
func (s *Step) concludeWait(scope *Scope, err error) error {
	stopped := faultOf(s, err)
	result := s.wait.result(s.shape.Trigger)
	if stopped != nil {
		result.TimedOut, result.Missing = stopped.Type == flow.FailureTimeout, s.missing()
	}
	changes, encodeErr := s.resultChanges(scope, result)
	if writeErr := cmp.Or(encodeErr, scope.Apply(changes)); writeErr != nil {
		return cmp.Or(err, writeErr)
	}
	missing := strings.Join(result.Missing, ", ")
	switch {
	case !result.TimedOut || stopped.Stop == 0:
		return err
	case stopped.Stop == s.level && s.shape.Trigger.Continue:
		return nil
	case stopped.Stop == s.level:
		return newFault(s, flow.FailureTimeout, "timed out after %s waiting for %s", s.shape.Timeout, missing)
	case s.parent.shape.Kind == flow.KindWait || missing == "":
		return err
	default:
		named := newFault(s, flow.FailureTimeout, "%s waiting for %s", stopped.Message, missing)
		named.Stop = stopped.Stop
		return named
	}
}

// resultChanges puts the result under the wait's id. That of a cascade holds its children's too.
func (s *Step) resultChanges(scope *Scope, result flow.Waited) (flow.Changes, error) {
	raw, err := marshal(result)
	if err == nil && s.shape.Trigger.Join != "" {
		fields := flow.Data{}
		err = unmarshal(raw, &fields)
		delete(fields, "count")
		delete(fields, "checked")
		for _, child := range s.children {
			if child.wait != nil && !child.wait.lost && (child.status.Succeeded() || child.anyWait((*Step).keepsArrivals)) {
				fields[child.id], _ = scope.data.Get(child.id)
			}
		}
		raw, _ = marshal(fields) // all of it was JSON before
	}
	changes := flow.Changes{Set: flow.Data{s.id: raw}}
	if got := s.wait.Arrivals; len(got) > 0 {
		changes.Set[contextKey(got[0])], _ = marshal(got[len(got)-1])
	}
	// The stages after a wait that goes on empty-handed must not take an earlier wait's arrival for its own.
	if s.shape.Kind == flow.KindWait && s.cascadeRoot() == s {
		for _, key := range []string{flow.EventKey, flow.FileKey} {
			wants := func(step *Step) bool { return step.wantedKey() == key }
			if s.anyWait(wants) && !s.anyWait(func(step *Step) bool { return wants(step) && step.keepsArrivals() }) {
				changes.Removed = append(changes.Removed, key)
			}
		}
	}
	return changes, err
}

// wantedKey is the key under which the data holds what a single wait is for. It is empty for a timer.
func (s *Step) wantedKey() string {
	switch {
	case s.shape.Trigger.File != "":
		return flow.FileKey
	case s.shape.Trigger.Event != "":
		return flow.EventKey
	default:
		return ""
	}
}

// missing names what a wait still lacks.
func (s *Step) missing() (names []string) {
	if s.wait == nil || s.status.Succeeded() {
		return nil
	}
	if s.shape.Trigger.Join == "" {
		return []string{s.wait.trigger.Describe(len(s.wait.Arrivals))}
	}
	for _, child := range s.children {
		names = append(names, child.missing()...)
	}
	return names
}

// liveLeaves returns the single waits, from the step down, that the queues have not heard the end of. A stream among them settles for itself.
func (s *Step) liveLeaves() (leaves []*Step) {
	s.walkWaits(func(step *Step) {
		if step.wait != nil && step.wait.live && (step == s || step.shape.Kind == flow.KindWait) {
			leaves = append(leaves, step)
		}
	})
	return leaves
}

// withdraw keeps a part of a cascade that has ended from taking more, and gives back what its losers hold.
func (s *Step) withdraw(ctx workflow.Context) {
	mail := s.run.mail
	for _, leaf := range s.liveLeaves() {
		wait, keep := leaf.wait, keysOf(leaf.wait.kept())
		full := !wait.trigger.Over && len(keep) == wait.trigger.Wants()
		told := wait.trigger.Over && len(keep) == len(wait.trigger.Keep)
		if mail.armed[leaf.path] == nil || !full && !told {
			wait.trigger.Over, wait.trigger.Keep, wait.trigger.Check = true, keep, nil
			mail.arm(ctx, wait)
		}
	}
}

// settle ends the outermost wait, and tells the queues what the run keeps.
func (s *Step) settle(ctx workflow.Context, keep bool) {
	if s.shape.Trigger.Join != "" {
		s.record.call(waitCall).Done = true
	}
	for _, leaf := range s.liveLeaves() {
		var kept []flow.Arrival
		if keep {
			kept = leaf.wait.kept()
		}
		leaf.wait.live = false
		delete(s.run.state.Unsettled, leaf.path)
		s.run.take(leaf.path, workflow.Now(ctx), kept)
		s.run.mail.settle(ctx, leaf.wait.trigger.Wait, keysOf(kept))
	}
	s.run.mail.flush(ctx)
}
