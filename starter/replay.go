package starter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows"
)

const queryTimeout = 10 * time.Second

// inspect asks a question of a run by replaying its history here, which needs no
// worker and executes nothing. Only a run that this program cannot replay, such
// as one with a kind of node that it lacks, is asked with the query of that name.
func inspect[T any](ctx context.Context, e *Engine, execution *workflowpb.WorkflowExecutionInfo, read func(*workflows.Run) (T, error), query string, args ...any) (answer T, err error) {
	workflowID, runID := execution.GetExecution().GetWorkflowId(), execution.GetExecution().GetRunId()
	events, err := history.Fetch(ctx, e.client, workflowID, runID)
	if err != nil {
		return answer, fmt.Errorf("read run %s: %w", e.project.RunID(workflowID), err)
	}
	run, replayErr := e.replay(workflow.Execution{ID: workflowID, RunID: runID}, events)
	if replayErr == nil {
		return read(run)
	}
	if answer, err = ask[T](ctx, e, execution, queryTimeout, query, args...); err != nil {
		return answer, fmt.Errorf("read run %s: %v, and no worker answered for it: %v", e.project.RunID(workflowID), replayErr, err)
	}
	return answer, nil
}

// ask has a worker answer a query.
func ask[T any](ctx context.Context, e *Engine, execution *workflowpb.WorkflowExecutionInfo, timeout time.Duration, query string, args ...any) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	encoded, err := e.client.QueryWorkflow(ctx, execution.GetExecution().GetWorkflowId(), execution.GetExecution().GetRunId(), query, args...)
	if err == nil {
		err = encoded.Get(&answer)
	}
	return answer, err
}

func (e *Engine) replay(execution workflow.Execution, events []*historypb.HistoryEvent) (run *workflows.Run, err error) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		DataConverter: e.config.Temporal.DataConverter, FailureConverter: e.config.Temporal.FailureConverter, DisableDeadlockDetection: true,
	})
	if err != nil {
		return nil, err
	}
	interpreter := &workflows.Interpreter{Kinds: e.config.Kinds, Observe: func(observed *workflows.Run) { run = observed }}
	replayer.RegisterDynamicWorkflow(interpreter.Workflow, workflow.DynamicRegisterOptions{})
	err = replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		&historypb.History{Events: upToNow(events)}, worker.ReplayWorkflowHistoryOptions{OriginalExecution: execution})
	switch {
	case err != nil:
		return nil, fmt.Errorf("this program cannot replay it: %w", err)
	case run == nil:
		return nil, errors.New("it is not a run of Sluice")
	case run.UnknownKind() != "":
		return nil, fmt.Errorf("this program does not know its node kind %q", run.UnknownKind())
	}
	return run, nil
}

// upToNow ends an open or terminated history with a completed workflow task, so that the
// replay also sees the last events. A started task follows: the replayer stops at that one,
// and then does not expect the commands of the task before it in the history.
func upToNow(events []*historypb.HistoryEvent) []*historypb.HistoryEvent {
	last := events[len(events)-1]
	scheduled, started, completed := enumspb.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED, enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED, enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
	ending := []enumspb.EventType{scheduled, started, completed, scheduled, started}
	switch last.GetEventType() {
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED, enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED, enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
		return events
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED, enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT:
		events = events[:len(events)-1]
	case started:
		ending = ending[2:]
	default:
	}
	for _, kind := range ending {
		event := &historypb.HistoryEvent{EventId: int64(len(events)) + 1, EventTime: last.GetEventTime(), EventType: kind}
		if kind == completed {
			// The replayer reads these without a check for nil.
			event.Attributes = &historypb.HistoryEvent_WorkflowTaskCompletedEventAttributes{WorkflowTaskCompletedEventAttributes: &historypb.WorkflowTaskCompletedEventAttributes{}}
		}
		events = append(events, event)
	}
	return events
}
