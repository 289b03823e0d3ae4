package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// parallelKind runs its children side by side.
type parallelKind struct{}

func (parallelKind) Execute(ctx workflow.Context, step *Step, scope *Scope) error {
	step.shareOutput()
	ctx, stop := withStop(ctx, step.level)
	scopes, err := step.sideBySide(ctx, scope, func(ctx workflow.Context, branch *Step, scope *Scope) error {
		err := branch.Execute(ctx, scope)
		if err != nil && step.shape.FailFast && !branch.interrupted() && branch.status != flow.Skipped {
			step.run.stop(ctx, stop, flow.FailureInterrupted, "interrupted because "+branch.id+" failed")
		}
		return err
	})
	stop.cancel()
	return cmp.Or(err, scope.Join(scopes...))
}

func (parallelKind) Skip(ctx workflow.Context, step *Step, scope *Scope) {
	SkipAll(ctx, step.Children(), scope)
}

func (parallelKind) Cancel(ctx workflow.Context, step *Step, scope *Scope) error {
	if step.keptAsItIs() {
		return nil
	}
	scopes, err := step.sideBySide(ctx, scope, func(ctx workflow.Context, branch *Step, scope *Scope) error {
		return branch.Cancel(ctx, scope)
	})
	_ = scope.Join(scopes...) // data past the limit is dropped: it must not fail an undo that worked
	return err
}

// keptAsItIs applies a group's wish not to be undone after its own failure.
func (s *Step) keptAsItIs() bool {
	kept := s.shape.KeepIfFailed && s.fault != nil && !s.interrupted()
	if kept {
		s.SetStatus(flow.Failed)
	}
	return kept
}

func (s *Step) width() int {
	count := len(s.Children())
	return max(1, min(cmp.Or(s.shape.Limit, count), count))
}

// shareOutput splits the step's allowance among its branches. Results reach the
// history before the run can look at them, so they must be bounded beforehand.
func (s *Step) shareOutput() {
	for _, branch := range s.Children() {
		branch.maxOutput = max(s.maxOutput/s.width(), flow.MaxParallelOutput/flow.MaxInFlight)
	}
}

// sideBySide calls do for each child with a scope of its own, and waits for all of
// them. Its error is the first child's own failure, else the first interruption.
func (s *Step) sideBySide(ctx workflow.Context, scope *Scope, do func(workflow.Context, *Step, *Scope) error) ([]*Scope, error) {
	branches, gate, width := s.Children(), s.run.gate, s.width()
	scopes, faults := make([]*Scope, len(branches)), make([]*fault, len(branches))
	patient, active := detach(ctx), 0
	for i, branch := range branches {
		// Branches start only as there is room for their calls: every idle coroutine slows each workflow task.
		_ = workflow.Await(patient, func() bool { return active < width && (active == 0 || gate.hasRoom(patient)) }) // patient is never cancelled
		scopes[i] = scope.Fork()
		active++
		gate.starting++
		gate.branches++
		workflow.Go(ctx, func(ctx workflow.Context) {
			gate.starting--
			faults[i] = faultOf(branch, do(ctx, branch, scopes[i]))
			gate.branches--
			active--
		})
	}
	_ = workflow.Await(patient, func() bool { return active == 0 })

	var first *fault
	for _, found := range faults {
		if found != nil && (first == nil || first.Stop != 0 && found.Stop < first.Stop) {
			first = found
		}
	}
	if first == nil {
		return scopes, nil
	}
	return scopes, first
}
