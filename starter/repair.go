package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// ErrSucceeded is the error for cancelling or retrying a run that ended in success.
var ErrSucceeded = errors.New("the run has succeeded")

// Cancel asks for a run to be undone, whatever its strategy; [Engine.Wait] gives
// the outcome. A FAILED run is undone in a further attempt, and for one that is
// CANCELLATION_FAILED the undos that failed are repeated. A CANCELLED run is left as it is.
func (e *Engine) Cancel(ctx context.Context, id string) error {
	execution, err := e.describe(ctx, id)
	if err == nil && history.IsRunning(execution) {
		// The server also accepts the request for a run that has just closed, so look again.
		if err = e.client.CancelWorkflow(ctx, e.project.WorkflowID(id), ""); err == nil || history.IsGone(err) {
			execution, err = e.describe(ctx, id)
		}
		if err == nil && (history.IsRunning(execution) || e.statusOf(execution) == flow.CancellationFailed) {
			return nil
		}
	}
	if err == nil && e.statusOf(execution) != flow.Cancelled {
		err = e.resume(ctx, execution, true)
	}
	if err != nil {
		return fmt.Errorf("cancel run %s: %w", id, err)
	}
	return nil
}

// Retry starts a further attempt of a closed run; [Engine.Wait] gives the outcome.
// A FAILED run goes on from the stage that failed, a CANCELLATION_FAILED one repeats
// only the undos that failed, and a CANCELLED one starts over with the same
// parameters and files. A run that is live is left to go on.
func (e *Engine) Retry(ctx context.Context, id string) error {
	execution, err := e.describe(ctx, id)
	if err == nil && !history.IsRunning(execution) {
		err = e.resume(ctx, execution, false)
	}
	if err != nil {
		return fmt.Errorf("retry run %s: %w", id, err)
	}
	return nil
}

func (e *Engine) resume(ctx context.Context, execution *workflowpb.WorkflowExecutionInfo, undo bool) error {
	report, err := e.reportOf(ctx, execution)
	if err != nil {
		return err
	}
	if report.Status == flow.Success {
		return ErrSucceeded
	}
	request := workflows.Resumption{Undo: undo, Previous: flow.Attempt{Status: report.Status, Error: text.Cut(report.Error, 500), Ended: report.Ended}}
	next, err := inspect(ctx, e, execution, func(run *workflows.Run) (*workflows.Input, error) { return run.Resume(request) }, workflows.ResumeQuery, request)
	if err != nil {
		return err
	}
	if !undo && report.Status != flow.CancellationFailed {
		if err := e.reclaim(ctx, report); err != nil {
			return err
		}
	}
	_, err = e.start(ctx, report.Flow, report.ID, next)
	if !errors.Is(err, ErrAlreadyStarted) {
		return err
	}
	// Someone else was quicker. Their attempt serves as ours, once it is told to undo.
	if undo {
		return e.client.CancelWorkflow(ctx, e.project.WorkflowID(report.ID), "")
	}
	return nil
}

// reclaim takes the run's arrivals back from the error queue, unless one has been given to another run.
func (e *Engine) reclaim(ctx context.Context, report *flow.Report) error {
	request := queue.Reclaim{Run: report.ID, Attempt: len(report.Attempts) + 1, Keys: queue.Keys(report.Files, report.Events)}
	if len(request.Keys) == 0 {
		return nil
	}
	view, err := e.post(ctx, queue.Message{Reclaim: &request})
	if err != nil {
		return err
	}
	refused := view.Unreclaimable(request)
	if refused < 0 {
		return nil
	}
	switch entry := view.Entry(request.Keys[refused]); {
	case entry == nil:
		lost := slices.Concat(report.Files, report.Events)[refused]
		return fmt.Errorf("the record of its %s %s has outlived error_lifespan, so another run may have consumed it; send it again to start afresh", lost.Kind, lost.Name)
	case entry.Reason == flow.ReasonChanged:
		return fmt.Errorf("its file %s changed after it was taken; start afresh with: sluice files requeue %s", entry.Name, entry.ID)
	default:
		return fmt.Errorf("its %s %s has been requeued since, so it would be consumed twice; see: sluice files show %s", entry.Kind, entry.Name, entry.ID)
	}
}
