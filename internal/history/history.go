// Package history reads workflow histories, from which clients compute state with no worker running.
package history

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc/codes"
)

// Fetch returns all events of one execution. An empty runID means the latest.
func Fetch(ctx context.Context, c client.Client, workflowID, runID string) (events []*historypb.HistoryEvent, err error) {
	for pages := c.GetWorkflowHistory(ctx, workflowID, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); pages.HasNext(); {
		event, err := pages.Next()
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	if len(events) == 0 {
		return nil, serviceerror.NewNotFound("the history of " + workflowID + " is empty")
	}
	return events, nil
}

// LostTask reports whether a workflow task that had begun has failed or timed out since the last one that was completed.
func LostTask(ctx context.Context, c client.Client, namespace, workflowID, runID string) (bool, error) {
	request := &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
		Namespace: namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: workflowID, RunId: runID}, MaximumPageSize: 16,
	}
	for {
		page, err := c.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx, request)
		if err != nil {
			return false, err
		}
		for _, event := range page.GetHistory().GetEvents() {
			if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
				return false, nil
			}
			if event.GetWorkflowTaskFailedEventAttributes().GetStartedEventId()+event.GetWorkflowTaskTimedOutEventAttributes().GetStartedEventId() > 0 {
				return true, nil
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return false, nil
		}
	}
}

// IsGone reports whether err is the server's own answer that the workflow is missing or closed.
// An unreachable server or an unknown namespace is not.
func IsGone(err error) bool {
	var notFound *serviceerror.NotFound
	return errors.As(err, &notFound)
}

// IsStarted reports whether err says that a workflow with that id exists.
func IsStarted(err error) bool {
	var started *serviceerror.WorkflowExecutionAlreadyStarted
	return errors.As(err, &started)
}

// Memo returns one entry of an execution's memo, or the zero value if it has none that can be read.
func Memo[T any](codec converter.DataConverter, execution *workflowpb.WorkflowExecutionInfo, name string) (value T) {
	if payload := execution.GetMemo().GetFields()[name]; payload != nil {
		_ = codec.FromPayload(payload, &value)
	}
	return value
}

// IsRunning reports whether an execution is open.
func IsRunning(execution *workflowpb.WorkflowExecutionInfo) bool {
	return execution.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
}

// IsPassing reports whether err comes from a server that is away or busy, so that trying again makes sense.
func IsPassing(err error) bool {
	var fromServer serviceerror.ServiceError
	if errors.As(err, &fromServer) {
		return slices.Contains([]codes.Code{codes.Unavailable, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Canceled, codes.Internal, codes.Unknown}, fromServer.Status().Code())
	}
	return errors.Is(err, context.DeadlineExceeded)
}

// Explain names the cause behind an error such as "context deadline exceeded".
func Explain(err error) error {
	if IsPassing(err) {
		return fmt.Errorf("no answer from Temporal: %w", err)
	}
	return err
}

// List yields the executions that match a visibility query.
func List(ctx context.Context, c client.Client, query string) iter.Seq2[*workflowpb.WorkflowExecutionInfo, error] {
	return func(yield func(*workflowpb.WorkflowExecutionInfo, error) bool) {
		// Most callers want only the first few, and the server allows ten requests a second.
		request := &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: 100}
		for {
			page, err := c.ListWorkflow(ctx, request)
			if err != nil {
				yield(nil, Explain(err))
				return
			}
			for _, execution := range page.GetExecutions() {
				if !yield(execution, nil) {
					return
				}
			}
			if request.NextPageToken, request.PageSize = page.GetNextPageToken(), 1000; len(request.NextPageToken) == 0 {
				return
			}
		}
	}
}

// Same reports whether two descriptions are of one history at one length.
func Same(a, b *workflowpb.WorkflowExecutionInfo) bool {
	return a.GetExecution().GetRunId() == b.GetExecution().GetRunId() && a.GetHistoryLength() == b.GetHistoryLength()
}
