package workflows

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

const maxUndoFailures = 10

// Report returns the run's state now.
func (r *Run) Report() *flow.Report {
	report := &flow.Report{
		ID: r.id, Flow: r.flow, Status: flow.InProgress,
		Params: public(r.root.params), Data: public(r.scope.data),
		Stages: r.root.stageReports(), Files: []flow.Consumed{},
		Attempts: r.state.Attempts, Started: r.state.Started, Ended: r.ended,
	}
	if !r.ended.IsZero() {
		report.Status = r.status()
	}
	for _, taken := range r.state.Taken {
		if taken.Kind == flow.FileArrival {
			report.Files = append(report.Files, taken)
		} else {
			report.Events = append(report.Events, taken)
		}
	}
	var errors []string
	if r.root.fault != nil {
		report.Failure = &r.root.fault.Failure
		errors = append(errors, report.Failure.Summary())
	}
	for _, failure := range r.root.undoFailures() {
		report.UndoFailures = append(report.UndoFailures, &failure.Failure)
		errors = append(errors, "undo of "+failure.Summary())
	}
	report.Error = strings.Join(errors, "\n")
	return report
}

// status is how the run has ended, or will once the queues have been told.
func (r *Run) status() flow.Status {
	switch {
	case len(r.root.undoFailures()) > 0:
		return flow.CancellationFailed
	case r.root.status == flow.Skipped:
		return flow.Success
	default:
		return r.root.status
	}
}

// undoFailures returns the first undos below the step that failed. What goes wrong inside a hook is the hook's own affair.
func (s *Step) undoFailures() (faults []*fault) {
	s.walk(func(step *Step) bool {
		if step.hook != "" && step != s {
			return false
		}
		if step.undoFault != nil && len(faults) < maxUndoFailures && !slices.Contains(faults, step.undoFault) {
			faults = append(faults, step.undoFault)
		}
		return true
	})
	return faults
}

func public(v values.Values) flow.Data {
	all := v.Entries()
	for _, key := range []string{flow.FileKey, flow.EventKey, flow.ErrorKey} {
		delete(all, key)
	}
	return all
}

func (s *Step) stageReports() []*flow.StageReport {
	reports := make([]*flow.StageReport, 0, len(s.children)+len(s.hooks))
	if s.children == nil && !s.repeats() {
		reports = pendingReports(s.shape.Children)
	}
	for _, step := range slices.Concat(s.children, s.hooks) {
		reports = append(reports, step.stageReport())
	}
	return reports
}

func (s *Step) stageReport() *flow.StageReport {
	report := &flow.StageReport{
		ID: s.id, Type: s.shape.Kind, Status: s.status, Hook: s.hook, Undoing: s.undoing, Undone: s.record.Undone,
		Started: s.run.timeOf(s.record.Began), Ended: s.run.timeOf(s.record.Ended), Stages: s.stageReports(),
	}
	if s.status == flow.Waiting {
		report.WaitingFor = strings.Join(s.missing(), ", ")
	}
	// A failure is told once, on the line of the step that it came from.
	if found := cmp.Or(s.undoFault, s.fault); found != nil && found.Stage == s.path {
		report.Error, report.ErrorType = found.Message, found.Type
	}
	return report
}

func pendingReports(shapes []*flow.Shape) []*flow.StageReport {
	reports := make([]*flow.StageReport, len(shapes))
	for i, shape := range shapes {
		pending := Step{shape: shape}
		reports[i] = &flow.StageReport{ID: shape.ID, Type: shape.Kind, Status: flow.Pending, Stages: pending.stageReports()}
	}
	return reports
}

// UnknownKind names a kind of node that the run reached and the interpreter lacks, if there was one.
func (r *Run) UnknownKind() string { return r.unknownKind }
