package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// dynamicKind runs the one node that its plan built, and takes that node's status.
type dynamicKind struct{}

func (dynamicKind) Execute(ctx workflow.Context, step *Step, scope *Scope) error {
	var shape *flow.Shape
	if err := step.Compute(ctx, scope, flow.FuncPlan, &shape); err != nil || shape == nil {
		return err
	}
	if err := step.reserve(shape, 1); err != nil {
		return err
	}
	built := step.Add(shape.ID, shape, nil)
	err := built.Execute(ctx, scope)
	if step.undoFault = built.undoFault; built.status != flow.Skipped {
		step.SetStatus(built.status)
	}
	return err
}

func (dynamicKind) Skip(workflow.Context, *Step, *Scope) {}

func (dynamicKind) Cancel(ctx workflow.Context, step *Step, scope *Scope) error {
	err := Reverse(ctx, step.children, scope)
	if len(step.children) > 0 && step.children[0].status != flow.Skipped {
		step.SetStatus(step.children[0].status)
	}
	return err
}

// forEachKind runs its body once for each item: as a sequence, or with a limit as a parallel group.
type forEachKind struct{}

func (forEachKind) Execute(ctx workflow.Context, step *Step, scope *Scope) error {
	var items []json.RawMessage
	if err := step.Compute(ctx, scope, flow.FuncItems, &items); err != nil {
		return err
	}
	body := step.shape.Children[0]
	if err := step.reserve(body, len(items)); err != nil {
		return err
	}
	step.params = step.params.ForBranches()
	for i, item := range items {
		step.Add(step.instance(i), body, flow.Data{step.shape.Item: item})
	}
	if step.shape.Limit > 1 {
		return parallelKind{}.Execute(ctx, step, scope)
	}
	return Sequence(ctx, step.children, scope)
}

func (forEachKind) Skip(workflow.Context, *Step, *Scope) {}

func (forEachKind) Cancel(ctx workflow.Context, step *Step, scope *Scope) error {
	if step.shape.Limit > 1 {
		return parallelKind{}.Cancel(ctx, step, scope)
	}
	if step.keptAsItIs() {
		return nil
	}
	return Reverse(ctx, step.children, scope)
}
