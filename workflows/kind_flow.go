package workflows

import (
	"cmp"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// flowKind runs its children in order and follows its strategy after a failure.
type flowKind struct{}

func (flowKind) Execute(ctx workflow.Context, step *Step, scope *Scope) error {
	err := Sequence(ctx, step.Children(), scope)
	if err == nil && step.parent == nil {
		err = step.verifyFiles(ctx)
	}
	if err == nil {
		return nil
	}
	return step.followStrategy(ctx, scope, err)
}

func (s *Step) followStrategy(ctx workflow.Context, scope *Scope, err error) error {
	s.fault = s.claim(err)
	switch {
	case s.fault.Stop == runLevel:
		// The run was cancelled, and undoes everything in one order from the top.
	case s.strategy == flow.IgnoreOnError:
		if !s.interrupted() {
			_ = s.runHook(ctx, scope, flow.HookError) // its failure shows in the report only
		}
	case !s.undoneByParent():
		s.status = flow.Failed
		_ = s.Cancel(ctx, scope) // the status says how it went
		s.SetStatus(s.status)
	}
	return s.fault
}

// undoneByParent reports whether a flow above will undo the step after its failure.
// A kind that a program has added may make up for the failure, so that no flow above hears of it.
func (s *Step) undoneByParent() bool {
	for around := s.parent; around != nil && around.shape.Kind != flow.KindFlow; around = around.parent {
		if builtIn(around.shape.Kind) == nil {
			return false
		}
	}
	return s.parent != nil && s.hook == "" && s.parent.strategy == flow.CancelOnError
}

func (flowKind) Skip(ctx workflow.Context, step *Step, scope *Scope) {
	SkipAll(ctx, step.Children(), scope)
	_ = step.runHook(ctx, scope, flow.HookSkip) // its failure shows in the report only
}

func (flowKind) Cancel(ctx workflow.Context, step *Step, scope *Scope) error {
	if step.fault != nil && !step.interrupted() && step.strategy == flow.IgnoreOnError && !step.run.undoAll {
		step.SetStatus(flow.Failed)
		if failed := step.undoFailures(); len(failed) > 0 {
			return failed[0]
		}
		return nil
	}
	if err := Reverse(ctx, step.Children(), scope); err != nil {
		step.undoFault = faultOf(step, err)
		_ = step.runHook(ctx, scope, flow.HookCancelError) // its failure shows in the report only
		return err
	}
	return step.runHook(ctx, scope, flow.HookCancel)
}

// Sequence executes steps in order. After a failure it skips the rest.
func Sequence(ctx workflow.Context, steps []*Step, scope *Scope) error {
	for i, step := range steps {
		runAhead(ctx, steps[i:], scope)
		if err := step.Execute(ctx, scope); err != nil {
			SkipAll(ctx, steps[i+1:], scope)
			return err
		}
	}
	return nil
}

// SkipAll skips each of the steps.
func SkipAll(ctx workflow.Context, steps []*Step, scope *Scope) {
	for _, step := range steps {
		step.Skip(ctx, scope)
	}
}

// Reverse cancels steps, last first. It goes on after a failure and returns the first one.
func Reverse(ctx workflow.Context, steps []*Step, scope *Scope) (first error) {
	for _, step := range slices.Backward(steps) {
		first = cmp.Or(first, step.Cancel(ctx, scope))
	}
	return first
}

// runHook runs one of the flow's hooks, if it has that one. Nothing can interrupt a hook.
func (s *Step) runHook(ctx workflow.Context, scope *Scope, hook flow.Hook) error {
	shape := s.shape.Hooks[hook]
	if shape == nil {
		return nil
	}
	if s.record.Hooks == nil {
		s.record.Hooks = map[flow.Hook]*record{}
	}
	if s.record.Hooks[hook] == nil {
		s.record.Hooks[hook] = s.run.newRecord(shape.ID)
		s.record.Hooks[hook].Round = len(s.run.state.Attempts)
	}
	step := s.below(shape.ID, hook, shape, s.record.Hooks[hook])
	if cause := s.cause(); cause != nil {
		raw, err := marshal(cause.Failure)
		if err != nil {
			return err
		}
		step.params = step.params.With(flow.Changes{Set: flow.Data{flow.ErrorKey: raw}})
	}
	s.hooks = append(s.hooks, step)
	return step.Execute(detach(ctx), scope)
}

// cause is the failure that makes a hook of the step run: its own, or the nearest one around it.
func (s *Step) cause() *fault {
	if found := cmp.Or(s.undoFault, s.fault); found != nil {
		return found
	}
	if s.parent == nil {
		return s.run.root.failedChild()
	}
	return cmp.Or(s.parent.failedChild(), s.parent.cause())
}

func (s *Step) failedChild() *fault {
	for _, child := range s.children {
		if child.fault != nil {
			return child.fault
		}
	}
	return nil
}
