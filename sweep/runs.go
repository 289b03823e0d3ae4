package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const (
	// askAll is the number of runs up to which each is asked about. Past it, only
	// those that the visibility listing, which can lag, gives reason to doubt.
	askAll = 200
	// retryGrace is how long a retry has between taking its files back and starting.
	retryGrace = time.Minute
)

// sighting is the server's answer about one run. It is nil for a run that does not exist.
type sighting = *workflowservice.DescribeWorkflowExecutionResponse

// sweepRuns applies the rules that compare a run with what the queues have for it.
//
// A run that is under way changes both, one after the other. So each suspect is looked
// at, then the queues are read, and only a run that has not moved since counts.
func (p *pass) sweepRuns() error {
	suspects, err := p.suspects()
	if err != nil || len(suspects) == 0 {
		return err
	}
	sightings := map[string]sighting{}
	for _, run := range suspects {
		if sightings[run], err = p.sight(run); err != nil {
			return err
		}
	}
	before := p.owners()
	if err := p.refresh(); err != nil {
		return err
	}
	owners := p.owners()
	for _, run := range suspects {
		owner, seen := owners[run], sightings[run]
		owner.Run = run
		if history.IsRunning(seen.GetWorkflowExecutionInfo()) {
			err = errors.Join(err, p.repairLive(owner, seen))
		} else if earlier, known := before[run]; known && (seen != nil || !slices.ContainsFunc(earlier.Entries, unstarted)) {
			err = errors.Join(err, p.repairGone(owner))
		}
	}
	return err
}

func unstarted(entry *queue.Entry) bool { return entry.Unstarted }

func (p *pass) owners() map[string]queue.Owner {
	owners := map[string]queue.Owner{}
	for _, owner := range p.view.Owners() {
		owners[owner.Run] = owner
	}
	return owners
}

func (p *pass) suspects() ([]string, error) {
	owners, project := p.owners(), p.Queues.Project
	suspects := map[string]bool{}
	for run := range owners {
		suspects[run] = true
	}
	query := fmt.Sprintf("TaskQueue = '%s' AND ExecutionStatus = 'Running'", project.TaskQueue(""))
	for execution, err := range history.List(p.ctx, p.Queues.Temporal, query) {
		if err != nil {
			return nil, fmt.Errorf("list runs: %w", err)
		}
		run := project.RunID(execution.GetExecution().GetWorkflowId())
		if p.diagnose(owners[run], execution) != "" {
			suspects[run] = true
		} else if len(owners) > askAll {
			delete(suspects, run)
		}
	}
	return slices.Sorted(maps.Keys(suspects)), nil
}

func (p *pass) sight(run string) (sighting, error) {
	described, err := p.Queues.Temporal.DescribeWorkflowExecution(p.ctx, p.Queues.Project.WorkflowID(run), "")
	if history.IsGone(err) {
		return nil, nil
	}
	return described, err
}

// diagnose returns the rule that a live run seems to break, if any.
func (p *pass) diagnose(owner queue.Owner, execution *workflowpb.WorkflowExecutionInfo) Rule {
	current, unconfirmed := 0, false
	for _, armed := range owner.Triggers {
		if armed.Execution == execution.GetExecution().GetRunId() {
			current++
			unconfirmed = unconfirmed || armed.Acked < len(armed.Held)
			if p.overdue(armed) {
				return NoAcknowledgement
			}
		}
	}
	switch waits := history.Memo[int](p.Queues.Converter, execution, workflows.WaitsMemo); {
	case current < waits:
		return WaitNotRecorded
	case len(owner.Triggers) > waits && !unconfirmed:
		return RootGone
	default:
		return ""
	}
}

func (p *pass) overdue(armed *queue.Armed) bool {
	return armed.Acked < len(armed.Held) && time.Since(armed.Offered) > cmp.Or(p.AckTimeout, DefaultAckTimeout)
}

func (p *pass) repairLive(owner queue.Owner, seen sighting) error {
	execution := seen.GetWorkflowExecutionInfo()
	rule := p.diagnose(owner, execution)
	if rule == "" || speaking(seen) {
		return nil
	}
	// The order matters: an offer that has left the queues by now has moved the run by the next look.
	if rule == NoAcknowledgement {
		if dispatching, err := p.Queues.Dispatching(p.ctx); err != nil || dispatching {
			return err
		}
	}
	again, err := p.sight(owner.Run)
	if err != nil || speaking(again) || !history.Same(again.GetWorkflowExecutionInfo(), execution) {
		return err
	}
	if rule == NoAcknowledgement {
		return p.offerAgain(owner)
	}
	known := make([]queue.Wait, len(owner.Triggers))
	for i, armed := range owner.Triggers {
		known[i] = armed.Wait
	}
	if err := p.Queues.Temporal.SignalWorkflow(p.ctx, execution.GetExecution().GetWorkflowId(), "", workflows.RecheckSignal, known); err != nil {
		return err
	}
	action := "had the run register its waits again"
	if rule == RootGone {
		action = "had the run withdraw a trigger whose wait is over"
	}
	p.did(Repair{Rule: rule, Run: owner.Run, Action: action})
	return nil
}

// speaking reports whether a run is deciding something, or has a message for the queues on its way.
func speaking(seen sighting) bool {
	return seen.GetPendingWorkflowTask() != nil || slices.ContainsFunc(seen.GetPendingActivities(), func(pending *workflowpb.PendingActivityInfo) bool {
		return pending.GetActivityType().GetName() == workflows.PostActivity
	})
}

func (p *pass) offerAgain(owner queue.Owner) error {
	for _, armed := range owner.Triggers {
		if !p.overdue(armed) {
			continue
		}
		if err := p.Queues.Post(p.ctx, queue.Message{Resend: &armed.Wait}); err != nil {
			return err
		}
		p.did(Repair{Rule: NoAcknowledgement, Run: owner.Run, Stage: armed.Stage, Action: "offered the arrivals again"})
	}
	return nil
}

// repairGone tells the queues what a run that ended without a word would have told them.
func (p *pass) repairGone(owner queue.Owner) error {
	if len(owner.Entries)+len(owner.Triggers) == 0 {
		return nil
	}
	report, err := p.Engine.Status(p.ctx, owner.Run)
	if err != nil || report.Status == flow.InProgress {
		return err
	}
	closed := &queue.Close{Run: owner.Run, Attempt: len(report.Attempts), Keep: queue.Keys(report.Files, report.Events), Reason: flow.ReasonFailed}
	for _, entry := range owner.Entries {
		if entry.Attempt > len(report.Attempts) && time.Since(entry.Since) < retryGrace {
			return nil
		}
		closed.Attempt = max(closed.Attempt, entry.Attempt)
	}
	for _, armed := range owner.Triggers {
		closed.Attempt = max(closed.Attempt, armed.Attempt)
	}
	switch {
	case report.Status == flow.Success:
		closed.Reason = ""
	case report.Status == flow.Unknown:
		closed.Reason, closed.Attempt = flow.ReasonAbandoned, math.MaxInt32
	case report.Failure != nil && report.Failure.Type == flow.FailureTerminated:
		closed.Reason = flow.ReasonAbandoned
	}
	if err := p.Queues.Post(p.ctx, queue.Message{Close: closed}); err != nil {
		return err
	}
	p.did(Repair{Rule: OwnerGone, Run: owner.Run, Action: fmt.Sprintf("removed %d triggers and accounted for %d arrivals", len(owner.Triggers), len(owner.Entries))})
	return nil
}
