package starter

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows"
)

// Filter selects runs. A zero field selects all.
type Filter struct {
	Flow   string
	Status flow.Status
	// Since and Until bound the time at which a run's latest attempt started.
	Since, Until time.Time
}

// Summary is one run in a listing.
type Summary struct {
	ID     string      `json:"id"`
	Flow   string      `json:"flow"`
	Status flow.Status `json:"status"`
	// Attempts counts the first one too.
	Attempts int       `json:"attempts"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
}

// List yields the project's runs, each once however often it was retried: the
// live ones first, then those that ended last. Temporal's index can be a moment behind.
func (e *Engine) List(ctx context.Context, filter Filter) iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		query, err := e.query(filter)
		if err != nil {
			yield(Summary{}, fmt.Errorf("list runs: %w", err))
			return
		}
		// A later attempt comes first in the listing, unless the filter hides it.
		seen, hidesLater := map[string]bool{}, !filter.Until.IsZero() || filter.Status != ""
		for execution, err := range history.List(ctx, e.client, query) {
			if err != nil {
				yield(Summary{}, fmt.Errorf("list runs: %w", err))
				return
			}
			run := e.summary(execution)
			repeated := seen[run.ID]
			seen[run.ID] = true
			if repeated || filter.Status != "" && run.Status != filter.Status || hidesLater && e.superseded(ctx, run, execution) {
				continue
			}
			if !yield(run, nil) {
				return
			}
		}
	}
}

// query holds only checked ids and times, so nothing in it needs quoting.
func (e *Engine) query(filter Filter) (string, error) {
	query := fmt.Sprintf("TaskQueue = '%s'", e.project.TaskQueue(""))
	if filter.Flow != "" {
		if err := flow.CheckID(filter.Flow); err != nil {
			return "", err
		}
		query += fmt.Sprintf(" AND WorkflowType = '%s'", filter.Flow)
	}
	if !filter.Since.IsZero() {
		query += fmt.Sprintf(" AND StartTime >= '%s'", filter.Since.UTC().Format(time.RFC3339Nano))
	}
	if !filter.Until.IsZero() {
		query += fmt.Sprintf(" AND StartTime < '%s'", filter.Until.UTC().Format(time.RFC3339Nano))
	}
	switch {
	case filter.Status == "":
		return query + " AND ExecutionStatus != 'ContinuedAsNew'", nil
	case filter.Status == flow.InProgress:
		return query + " AND ExecutionStatus = 'Running'", nil
	case filter.Status == flow.Success:
		return query + " AND ExecutionStatus = 'Completed'", nil
	case slices.Contains([]flow.Status{flow.Failed, flow.Cancelled, flow.CancellationFailed}, filter.Status):
		return query + " AND ExecutionStatus IN ('Failed', 'Terminated', 'TimedOut')", nil
	default:
		return "", fmt.Errorf("a run's status is IN_PROGRESS, SUCCESS, FAILED, CANCELLED or CANCELLATION_FAILED, not %q", filter.Status)
	}
}

func (e *Engine) superseded(ctx context.Context, run Summary, execution *workflowpb.WorkflowExecutionInfo) bool {
	if run.Status == flow.InProgress || run.Status == flow.Success {
		return false
	}
	latest, err := e.describe(ctx, run.ID)
	return err == nil && latest.GetExecution().GetRunId() != execution.GetExecution().GetRunId()
}

func (e *Engine) summary(execution *workflowpb.WorkflowExecutionInfo) Summary {
	run := Summary{
		ID: e.project.RunID(execution.GetExecution().GetWorkflowId()), Flow: execution.GetType().GetName(), Status: e.statusOf(execution),
		Attempts: history.Memo[int](e.queues.Converter, execution, workflows.AttemptMemo) + 1, Started: execution.GetStartTime().AsTime(),
	}
	if run.Status != flow.InProgress {
		run.Ended = execution.GetCloseTime().AsTime()
	}
	return run
}

// statusOf is the run's status as far as Temporal's own record tells.
func (e *Engine) statusOf(execution *workflowpb.WorkflowExecutionInfo) flow.Status {
	switch execution.GetStatus() {
	case enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
		return flow.InProgress
	case enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		return flow.Success
	default:
		return cmp.Or(history.Memo[flow.Status](e.queues.Converter, execution, workflows.StatusMemo), flow.Failed)
	}
}
