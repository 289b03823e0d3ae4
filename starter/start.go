package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/codec"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
	"github.com/sluiceflow/sluice/workflows/values"
)

// ErrAlreadyStarted is the error for the id of a run that exists, live or closed.
var ErrAlreadyStarted = errors.New("a run with this id exists")

// Option changes how a run is started.
type Option func(*startOptions)

type startOptions struct{ id string }

// WithID gives the run an id of your own. It can be used once, for as long as Temporal keeps the run.
func WithID(id string) Option { return func(options *startOptions) { options.id = id } }

// Execute starts a run and waits for its end. Unless the run succeeded, the error
// is a [flow.ExecutionError], [flow.CancelledError] or [flow.CancellationError],
// and the report is returned too. If ctx ends first, the run goes on.
func (e *Engine) Execute(ctx context.Context, name string, params flow.Params, options ...Option) (*flow.Report, error) {
	id, execution, err := e.begin(ctx, name, params, options)
	if err != nil {
		return nil, err
	}
	report, err := e.wait(ctx, id, execution)
	if err != nil {
		return nil, err
	}
	return report, report.Err()
}

// ExecuteAsync starts a run and returns its id.
func (e *Engine) ExecuteAsync(ctx context.Context, name string, params flow.Params, options ...Option) (id string, err error) {
	id, _, err = e.begin(ctx, name, params, options)
	return id, err
}

func (e *Engine) begin(ctx context.Context, name string, params flow.Params, options []Option) (id, execution string, err error) {
	chosen := startOptions{id: name + "-" + store.NewID(time.Now())}
	for _, option := range options {
		option(&chosen)
	}
	input, err := e.newInput(ctx, name, params)
	if err == nil && len(options) > 0 {
		err = flow.CheckID(chosen.id)
	}
	if err == nil {
		execution, err = e.start(ctx, name, chosen.id, input)
	}
	if err != nil {
		return chosen.id, "", fmt.Errorf("start %s: %w", name, err)
	}
	return chosen.id, execution, nil
}

func (e *Engine) newInput(ctx context.Context, name string, params flow.Params) (*workflows.Input, error) {
	definition, err := e.Definition(ctx, name)
	if err != nil {
		return nil, err
	}
	input := &workflows.Input{Project: e.project, Definition: definition}
	if input.Params, err = params.Encode(); err != nil {
		return nil, err
	}
	size := flow.Changes{Set: input.Params}.Size()
	if size > flow.MaxContext {
		return nil, fmt.Errorf("the parameters are %d bytes, over the limit of %d", size, flow.MaxContext)
	}
	shape := definition.Shape
	if shape == nil {
		return input, nil
	}
	if len(shape.Required) > 0 && !shape.Has(flow.FuncParams) {
		if err := shape.CheckParams(values.Merge(flow.Changes{Set: shape.Params}, flow.Changes{Set: input.Params}).Set); err != nil {
			return nil, err
		}
	}
	if size+workflows.Weight(shape) > flow.MaxRecord {
		if size, err = codec.Size(input); size > flow.MaxRecord {
			err = fmt.Errorf("the flow and its parameters are %d bytes after compression, over the limit of %d", size, flow.MaxRecord)
		}
	}
	return input, err
}

func (e *Engine) start(ctx context.Context, name, id string, input *workflows.Input) (execution string, err error) {
	options := client.StartWorkflowOptions{
		ID: e.project.WorkflowID(id), TaskQueue: e.project.TaskQueue(""),
		// One worker starts the runs of all arrivals, and would keep them all to itself.
		EnableEagerStart:                         input.Arrival == nil,
		WorkflowIDReusePolicy:                    enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}
	if input.State != nil {
		options.WorkflowIDReusePolicy = enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY
		options.Memo = map[string]any{workflows.AttemptMemo: len(input.State.Attempts)}
	}
	started, err := e.client.ExecuteWorkflow(ctx, options, name, input)
	if history.IsStarted(err) {
		return "", fmt.Errorf("%w: %s", ErrAlreadyStarted, id)
	} else if err != nil {
		return "", err
	}
	return started.GetRunID(), nil
}

// StartFor starts the run that the queues chose for an arrival, unless it exists. Workers call it.
func (e *Engine) StartFor(ctx context.Context, start queue.Start) error {
	// If the flow has been removed, the run fails and says so, which accounts for the arrival.
	definition, _ := e.Definition(ctx, start.Flow)
	_, err := e.start(ctx, start.Flow, start.Run, &workflows.Input{Project: e.project, Arrival: &start.Arrival, Definition: definition})
	if errors.Is(err, ErrAlreadyStarted) {
		return nil
	}
	return err
}
