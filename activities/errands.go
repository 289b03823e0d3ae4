package activities

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// ErrNotNow marks an error of [Errands.Define] that can pass. Any other fails the run.
var ErrNotNow = errors.New("the flow cannot be read now")

// Errands are what a run needs of its worker besides its stages.
type Errands struct {
	Stages *Stages
	Define func(ctx context.Context, flow string) (workflows.Definition, error)
	Post   func(ctx context.Context, messages ...queue.Message) error
	// AwaitInboxes, if set, returns once the worker has had the time to take what lay in its inboxes when it started.
	AwaitInboxes func(ctx context.Context) error
	// LostTask, if set, answers [workflows.LostActivity].
	LostTask func(ctx context.Context, workflowID, execution string) (bool, error)
}

// Register adds the stages and the errands to a Temporal worker, or to a test environment.
func (e *Errands) Register(registry worker.ActivityRegistry) {
	registry.RegisterDynamicActivity(e.Stages.Activity, activity.DynamicRegisterOptions{})
	registry.RegisterActivityWithOptions(e.Stages.Inline, named(workflows.InlineActivity))
	registry.RegisterActivityWithOptions(e.Stages.Batch, named(workflows.BatchActivity))
	registry.RegisterActivityWithOptions(e.define, named(workflows.DefineActivity))
	registry.RegisterActivityWithOptions(e.lost, named(workflows.LostActivity))
	registry.RegisterActivityWithOptions(e.post, named(workflows.PostActivity))
	registry.RegisterActivityWithOptions(e.verify, named(workflows.VerifyActivity))
	registry.RegisterActivityWithOptions(func(context.Context) error { return nil }, named(workflows.RecordActivity))
}

func named(name string) activity.RegisterOptions { return activity.RegisterOptions{Name: name} }

func (e *Errands) define(ctx context.Context, name string) (workflows.Definition, error) {
	definition, err := e.Define(ctx, name)
	switch {
	case errors.Is(err, ErrNotNow):
		return definition, errors.New(err.Error()) // Temporal takes a wrapped cancellation for a cancelled activity
	case err != nil:
		return definition, temporal.NewNonRetryableApplicationError(err.Error(), "", nil)
	}
	return definition, nil
}

func (e *Errands) lost(ctx context.Context, _ struct{}) (bool, error) {
	if e.LostTask == nil {
		return false, nil
	}
	run := activity.GetInfo(ctx).WorkflowExecution
	return e.LostTask(ctx, run.ID, run.RunID)
}

func (e *Errands) post(ctx context.Context, messages []queue.Message) error {
	closing := slices.ContainsFunc(messages, func(message queue.Message) bool { return message.Register != nil && message.Register.Closing })
	if closing && e.AwaitInboxes != nil {
		if err := e.AwaitInboxes(ctx); err != nil {
			return err
		}
	}
	for _, message := range messages {
		// Only an activity knows the execution for certain: a reset gives the workflow a new one.
		if message.Register != nil {
			message.Register.Execution = activity.GetInfo(ctx).WorkflowExecution.RunID
		}
	}
	return e.Post(ctx, messages...)
}

func (e *Errands) verify(ctx context.Context, files []flow.Arrival) (ids []string, err error) {
	if e.Stages.Store == nil {
		return nil, nil
	}
	for _, file := range files {
		changed, err := e.Stages.Store.Changed(ctx, file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("check file %s: %w", file.Name, err)
		}
		if changed {
			ids = append(ids, file.ID)
		}
	}
	return ids, nil
}
