package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

// stageKind calls a user's code. The listeners and the recover run inside the
// same activity as the method that they belong to.
type stageKind struct{}

func (stageKind) Execute(ctx workflow.Context, step *Step, scope *Scope) error {
	outcome := step.perform(ctx, MethodExecute, scope.data, values.Values{})
	if err := scope.Apply(outcome.Changes); err != nil {
		// The work was done, so it is undone, with the data that it was given.
		outcome.Undo, step.after = true, scope.data
		return err
	}
	step.after = scope.data
	if outcome.Recovered && outcome.Fault == nil {
		step.SetStatus(flow.Recovered)
	}
	return outcome.err()
}

func (stageKind) Skip(workflow.Context, *Step, *Scope) {}

func (stageKind) Cancel(ctx workflow.Context, step *Step, scope *Scope) error {
	switch {
	case step.fault != nil && (!step.shape.HasCancel || !step.record.call(MethodExecute).Undo):
		step.SetStatus(flow.Failed)
	case !step.shape.HasCancel:
		step.SetStatus(flow.CancellationIgnored)
	default:
		state := step.run.state
		step.record.Undone = cmp.Or(step.record.Undone, state.Undone+1)
		state.Undone = max(state.Undone, step.record.Undone)
		outcome := step.perform(ctx, MethodCancel, step.after, scope.data)
		_ = scope.Apply(outcome.Changes) // data past the limit is dropped: it must not fail an undo that worked
		return outcome.err()
	}
	return nil
}
