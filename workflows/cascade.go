package workflows

import (
	"cmp"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// cascadeRoot is the outermost wait that the step is part of.
func (s *Step) cascadeRoot() *Step {
	if s.shape.Kind == flow.KindWait && s.parent.shape.Kind == flow.KindWait {
		return s.parent.cascadeRoot()
	}
	return s
}

// walkWaits visits a wait or a stream, and the waits and streams that it is made of.
func (s *Step) walkWaits(visit func(*Step)) {
	s.walk(func(step *Step) bool {
		visit(step)
		return step.shape.Kind == flow.KindWait
	})
}

func (s *Step) anyWait(holds func(*Step) bool) (found bool) {
	s.walkWaits(func(step *Step) { found = found || holds(step) })
	return found
}

func (s *Step) keepsArrivals() bool { return s.wait != nil && len(s.wait.kept()) > 0 }

func (s *Step) cascade(ctx workflow.Context, scope *Scope) error {
	needsAll, earlier := s.shape.Trigger.Join == flow.JoinAll, s.run.state.Winners[s.path]
	ctx, stop := withStop(ctx, s.level)
	scopes, err := s.sideBySide(ctx, scope, func(ctx workflow.Context, child *Step, scope *Scope) error {
		err := child.Execute(ctx, scope)
		if needsAll && child.fault != nil && !child.interrupted() || !needsAll && (child.status.Succeeded() || child.hasOpenBatch()) {
			if earlier != "" && earlier != child.id {
				_ = s.catchUp(ctx) // it fails only if the cascade is over anyway
			}
			stop.stop(flow.FailureInterrupted, "no longer needed")
		}
		return err
	})
	stop.cancel()
	if needsAll {
		return cmp.Or(err, scope.Join(scopes...))
	}
	winner := s.winner()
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

// winner chooses among the children of any that have fired: the one that won
// an earlier attempt, else the first that something came for, else the first.
func (s *Step) winner() int {
	for _, preferred := range []func(*Step) bool{
		func(child *Step) bool { return child.id == s.run.state.Winners[s.path] },
		func(child *Step) bool { return child.anyWait((*Step).keepsArrivals) },
		func(*Step) bool { return true },
	} {
		if i := slices.IndexFunc(s.children, func(child *Step) bool { return child.status.Succeeded() && preferred(child) }); i >= 0 {
			return i
		}
	}
	return -1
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
