package flow

import (
	"errors"
	"fmt"
)

// The outcomes of a run other than success, for [errors.Is].
var (
	ErrFailed             = errors.New("run failed")
	ErrCancelled          = errors.New("run was undone")
	ErrCancellationFailed = errors.New("run could not be undone")
)

// RunError is what the three errors of a run have in common.
type RunError struct {
	// Stage is the path of the stage that failed. It is empty when the run was stopped from outside.
	Stage  string
	Cause  *Failure
	Report *Report
}

// ExecutionError is the error of a run that ended FAILED.
type ExecutionError struct{ RunError }

// CancelledError is the error of a run that ended CANCELLED.
type CancelledError struct{ RunError }

// CancellationError is the error of a run that ended CANCELLATION_FAILED.
// Its report's UndoFailures names each undo that failed.
type CancellationError struct{ RunError }

func (e *RunError) Error() string {
	return fmt.Sprintf("run %s of %s ended %s: %s", e.Report.ID, e.Report.Flow, e.Report.Status, e.Report.Error)
}

// Unwrap returns the cause and the failures of the undo.
func (e *RunError) Unwrap() []error {
	causes := []error{e.Cause}
	for _, failure := range e.Report.UndoFailures {
		causes = append(causes, failure)
	}
	return causes
}

// Is matches [ErrFailed].
func (*ExecutionError) Is(target error) bool { return target == ErrFailed }

// Is matches [ErrCancelled].
func (*CancelledError) Is(target error) bool { return target == ErrCancelled }

// Is matches [ErrCancellationFailed].
func (*CancellationError) Is(target error) bool { return target == ErrCancellationFailed }

// Err returns the typed error for the run's status, or nil if the run succeeded or has not ended.
func (r *Report) Err() error {
	if r.Failure == nil {
		return nil
	}
	common := RunError{Stage: r.Failure.Stage, Cause: r.Failure, Report: r}
	switch r.Status {
	case Failed:
		return &ExecutionError{common}
	case Cancelled:
		return &CancelledError{common}
	case CancellationFailed:
		return &CancellationError{common}
	default:
		return nil
	}
}
