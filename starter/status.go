package starter

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"
	"unicode/utf8"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/filepaths"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows"
)

// Status returns the run's report as it is now. For an id that no run has, its status is [flow.Unknown].
func (e *Engine) Status(ctx context.Context, id string) (*flow.Report, error) {
	execution, err := e.describe(ctx, id)
	if errors.Is(err, ErrUnknownRun) {
		return &flow.Report{ID: id, Status: flow.Unknown, Data: flow.Data{}, Stages: []*flow.StageReport{}, Files: []flow.Consumed{}}, nil
	} else if err != nil {
		return nil, err
	}
	return e.reportOf(ctx, execution)
}

func (e *Engine) describe(ctx context.Context, id string) (*workflowpb.WorkflowExecutionInfo, error) {
	if len(id) > 4*flow.MaxIDLength || !utf8.ValidString(id) || strings.HasPrefix(id, ":") {
		return nil, fmt.Errorf("%w: %.200q", ErrUnknownRun, id)
	}
	described, err := e.client.DescribeWorkflowExecution(ctx, e.project.WorkflowID(id), "")
	if history.IsGone(err) {
		return nil, fmt.Errorf("%w: %q", ErrUnknownRun, id)
	} else if err != nil {
		return nil, fmt.Errorf("read run %s: %w", id, err)
	}
	return described.GetWorkflowExecutionInfo(), nil
}

func (e *Engine) reportOf(ctx context.Context, execution *workflowpb.WorkflowExecutionInfo) (*flow.Report, error) {
	if status := execution.GetStatus(); status == enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED || status == enumspb.WORKFLOW_EXECUTION_STATUS_FAILED {
		if report, err := e.result(ctx, execution.GetExecution().GetWorkflowId(), execution.GetExecution().GetRunId()); report != nil || err != nil {
			return report, err
		}
	}
	report, err := inspect(ctx, e, execution, func(run *workflows.Run) (*flow.Report, error) { return run.Report(), nil }, workflows.ReportQuery)
	if err != nil {
		return nil, err
	}
	report.Status, report.Ended = flow.InProgress, time.Time{}
	if e.statusOf(execution) != flow.InProgress {
		markTerminated(report, execution)
	}
	return e.withPaths(report), nil
}

// result waits for an execution's end. Its report is nil if the run was ended from outside and left none.
func (e *Engine) result(ctx context.Context, workflowID, execution string) (report *flow.Report, err error) {
	err = e.client.GetWorkflow(ctx, workflowID, execution).Get(ctx, &report)
	var failed *temporal.ApplicationError
	var closed *temporal.WorkflowExecutionError
	switch {
	case errors.As(err, &failed) && failed.HasDetails():
		err = failed.Details(&report)
	case errors.As(err, &closed):
		return nil, nil
	case history.IsGone(err):
		return nil, fmt.Errorf("%w: %q", ErrUnknownRun, e.project.RunID(workflowID))
	}
	if err != nil {
		return nil, fmt.Errorf("read run %s: %w", e.project.RunID(workflowID), err)
	}
	return e.withPaths(report), nil
}

func markTerminated(report *flow.Report, execution *workflowpb.WorkflowExecutionInfo) {
	terminated := &flow.Failure{Type: flow.FailureTerminated, Message: "the run was terminated; retry goes on with it, and cancel undoes it"}
	report.Status, report.Ended, report.Failure = flow.Failed, execution.GetCloseTime().AsTime(), terminated
	report.Error = strings.TrimSpace(terminated.Message + "\n" + report.Error)
	for _, stage := range report.All() {
		if stage.Status.Live() || stage.Undoing {
			stage.Status, stage.Undoing, stage.WaitingFor = flow.Failed, false, ""
			if len(stage.Stages) == 0 {
				stage.ErrorType, stage.Error = terminated.Type, "the run was terminated"
			}
		}
	}
}

// withPaths says where the bytes of the report's files are.
func (e *Engine) withPaths(report *flow.Report) *flow.Report {
	if e.config.Store == nil {
		return report
	}
	for i, file := range report.Files {
		report.Files[i].Path = e.config.Store.Locate(file.ID, file.Name)
	}
	for _, data := range []flow.Data{report.Params, report.Data} {
		for key, value := range data {
			data[key], _ = filepaths.Resolve(value, func(id, name string) (string, error) { return e.config.Store.Locate(id, name), nil })
		}
	}
	return report
}

// Wait returns the run's report once it has ended, however it did; [flow.Report.Err]
// gives the typed error. It outlasts a server that is away for a while.
func (e *Engine) Wait(ctx context.Context, id string) (*flow.Report, error) {
	return e.wait(ctx, id, "")
}

// wait saves a request if it is given the execution to begin with.
func (e *Engine) wait(ctx context.Context, id, execution string) (*flow.Report, error) {
	for ; ; execution = "" {
		report, err := e.result(ctx, e.project.WorkflowID(id), execution)
		if report == nil && err == nil {
			// It was terminated, or reset, in which case a new execution goes on.
			report, err = e.Status(ctx, id)
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil && !history.IsPassing(err):
			return nil, err
		case err == nil && report.Status != flow.InProgress:
			return report, nil
		}
		time.Sleep(followEvery)
	}
}

const followEvery = 100 * time.Millisecond

// Follow yields the run's report whenever it has changed, and last of all the final one.
func (e *Engine) Follow(ctx context.Context, id string) iter.Seq2[*flow.Report, error] {
	return func(yield func(*flow.Report, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var final *flow.Report
		var failure error
		ended, end := context.WithCancel(context.Background())
		go func() {
			defer end()
			final, failure = e.Wait(ctx, id)
		}()
		var seen *workflowpb.WorkflowExecutionInfo
		for pause := followEvery; ; {
			select {
			case <-ended.Done():
				yield(final, failure)
				return
			case <-time.After(pause):
			}
			// Trouble in here only delays a picture. If it lasts, Wait reports it.
			began := time.Now()
			execution, err := e.describe(ended, id)
			if err != nil || !history.IsRunning(execution) || history.Same(execution, seen) {
				pause = min(pause+followEvery/10, max(pause, 5*followEvery))
				continue
			}
			if report, err := e.glimpse(ended, execution); err == nil && !yield(report, nil) {
				return
			}
			// Reading a long history takes a while, and must not slow the run that it watches.
			seen, pause = execution, max(followEvery, 10*time.Since(began))
		}
	}
}

// Past this many events, a worker that has the run in memory answers far sooner than a replay does.
const longHistory = 500

func (e *Engine) glimpse(ctx context.Context, execution *workflowpb.WorkflowExecutionInfo) (*flow.Report, error) {
	if execution.GetHistoryLength() > longHistory {
		if report, err := ask[*flow.Report](ctx, e, execution, time.Second, workflows.ReportQuery); err == nil {
			return e.withPaths(report), nil
		}
	}
	return e.reportOf(ctx, execution)
}
