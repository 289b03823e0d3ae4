package workflows

import (
	"cmp"
	"slices"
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

// cascadeRoot is the outermost wait that the step is part of.
func (s *Step) cascadeRoot() *Step {
	if s.shape.Kind == flow.KindWait && s.parent.shape.Kind == flow.KindWait {
		return s.parent.cascadeRoot()
	}
	return s
}

func (s *Step) cascade(ctx workflow.Context, scope *Scope) error {
	needsAll := s.shape.Trigger.Join == flow.JoinAll
	ctx, stop := withStop(ctx, s.level)
	scopes, err := s.sideBySide(ctx, scope, func(ctx workflow.Context, child *Step, scope *Scope) error {
		err := child.Execute(ctx, scope)
		if needsAll && child.fault != nil && !child.interrupted() || !needsAll && (child.status.Succeeded() || child.hasOpenBatch()) {
			stop.stop(flow.FailureInterrupted, "no longer needed")
		}
		return err
	})
	stop.cancel()
	if needsAll {
		return cmp.Or(err, scope.Join(scopes...))
	}
	winner := slices.IndexFunc(s.children, func(child *Step) bool { return child.status.Succeeded() })
	// A stream whose body has failed has done part of its work, which no other child's win can excuse.
	if broken := slices.IndexFunc(s.children, (*Step).hasOpenBatch); broken >= 0 {
		winner, err = -1, s.children[broken].fault
	}
	for i, child := range s.children {
		if i != winner {
			child.lose(winner >= 0)
		}
	}
	if winner < 0 {
		return err
	}
	return scope.Join(scopes[winner])
}

// lose keeps a child of any from consuming anything.
func (s *Step) lose(toAnother bool) {
	s.walk(func(step *Step) bool {
		if step.wait != nil {
			step.wait.lost = true
		}
		if toAnother {
			step.status, step.fault = flow.Skipped, nil
		}
		return step.shape.Kind == flow.KindWait
	})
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
	if stopped == nil || !result.TimedOut || stopped.Stop != s.level {
		return err
	}
	if s.shape.Trigger.Continue {
		return nil
	}
	return newFault(s, flow.FailureTimeout, "timed out after %s waiting for %s", s.shape.Timeout, strings.Join(result.Missing, ", "))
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
			if child.wait != nil && !child.wait.lost && child.status.Succeeded() {
				fields[child.id], _ = scope.data.Get(child.id)
			}
		}
		raw, _ = marshal(fields) // all of it was JSON before
	}
	changes := flow.Changes{Set: flow.Data{s.id: raw}}
	if got := s.wait.Arrivals; len(got) > 0 {
		changes.Set[contextKey(got[0])], _ = marshal(got[len(got)-1])
	}
	return changes, err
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

// liveLeaves returns the single waits, from the step down, that the queues have not heard the end of.
func (s *Step) liveLeaves() (leaves []*Step) {
	s.walk(func(step *Step) bool {
		if step.wait != nil && step.wait.live && (step == s || step.shape.Kind == flow.KindWait) {
			leaves = append(leaves, step)
		}
		return step.shape.Kind == flow.KindWait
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
		s.run.take(leaf.path, workflow.Now(ctx), kept)
		s.run.mail.settle(ctx, leaf.wait.trigger.Wait, keysOf(kept))
	}
	s.run.mail.flush(ctx)
}
