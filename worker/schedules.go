package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/robfig/cron/v3"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows"
)

// Temporal allows no shorter catch-up window than the minimum.
const minCatchUp, maxCatchUp = 10 * time.Second, 24 * time.Hour

// syncSchedules makes Temporal's schedules for the project those of the catalog.
func (w *Worker) syncSchedules(ctx context.Context, catalog *flow.Catalog) error {
	for _, name := range catalog.Names() {
		if schedule, scheduled := catalog.Schedule(name); scheduled {
			if err := w.putSchedule(ctx, name, schedule); err != nil {
				return fmt.Errorf("schedule %s: %w", name, err)
			}
		}
	}
	// A namespace that allows no schedules must not keep a project without any from running.
	if err := w.dropSchedules(ctx, catalog); err != nil && ctx.Err() == nil {
		w.config.Logger.Warn("could not look for schedules that the project no longer has", "cause", history.Explain(err))
	}
	return nil
}

func (w *Worker) dropSchedules(ctx context.Context, catalog *flow.Catalog) error {
	schedules := w.engine.Client().ScheduleClient()
	listed, err := schedules.List(ctx, client.ScheduleListOptions{})
	for err == nil && listed.HasNext() {
		var entry *client.ScheduleListEntry
		if entry, err = listed.Next(); err != nil {
			break
		}
		name, ours := w.project.ScheduledFlow(entry.ID)
		if _, wanted := catalog.Schedule(name); ours && !wanted {
			if err = schedules.GetHandle(ctx, entry.ID).Delete(ctx); history.IsGone(err) {
				err = nil
			}
		}
	}
	return err
}

func (w *Worker) putSchedule(ctx context.Context, name string, schedule flow.Schedule) error {
	options := w.scheduleOptions(name, schedule)
	schedules := w.engine.Client().ScheduleClient()
	if _, err := schedules.Create(ctx, options); !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return err
	}
	return schedules.GetHandle(ctx, options.ID).Update(ctx, client.ScheduleUpdateOptions{
		DoUpdate: func(input client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			// An update makes Temporal forget the starts that it has yet to make up for.
			existing := input.Description.Schedule
			if summaryOf(existing.Action) == summaryOf(options.Action) {
				return nil, temporal.ErrSkipScheduleUpdate
			}
			existing.Spec, existing.Action = &options.Spec, options.Action
			existing.Policy = &client.SchedulePolicies{Overlap: options.Overlap, CatchupWindow: options.CatchupWindow}
			return &client.ScheduleUpdate{Schedule: &existing}, nil
		},
	})
}

func summaryOf(action client.ScheduleAction) string {
	if start, ok := action.(*client.ScheduleWorkflowAction); ok {
		return start.StaticSummary
	}
	return ""
}

func (w *Worker) scheduleOptions(name string, schedule flow.Schedule) client.ScheduleOptions {
	times, _ := cron.ParseStandard(schedule.Cron) // the catalog has checked it
	// All workers that start within the same five years write the same schedule.
	since := time.Now().UTC().Year() / 5 * 5
	spec := specOf(times, schedule.TimeZone, since)
	zone, overlap := spec.TimeZoneName, cmp.Or(schedule.Overlap, flow.OverlapAllow)
	catchUp := max(cmp.Or(schedule.CatchUp, shortestGap(times)), minCatchUp)
	policies := map[flow.Overlap]enumspb.ScheduleOverlapPolicy{
		flow.OverlapAllow: enumspb.SCHEDULE_OVERLAP_POLICY_ALLOW_ALL,
		flow.OverlapSkip:  enumspb.SCHEDULE_OVERLAP_POLICY_SKIP,
		flow.OverlapQueue: enumspb.SCHEDULE_OVERLAP_POLICY_BUFFER_ALL,
	}
	return client.ScheduleOptions{
		ID:      w.project.ScheduleID(name),
		Spec:    spec,
		Overlap: policies[overlap], CatchupWindow: catchUp,
		// The input has no shape, so each run takes the flow as it is when the run begins.
		Action: &client.ScheduleWorkflowAction{
			ID: w.project.WorkflowID(name), Workflow: name, TaskQueue: w.project.TaskQueue(""),
			Args:          []any{workflows.Input{Project: w.project, TimeZone: zone}},
			StaticSummary: fmt.Sprintf("`%s` in %s, overlap %s, catch-up %s, clock changes until %d", schedule.Cron, zone, overlap, catchUp, since+plannedYears),
		},
	}
}

// shortestGap is the catch-up window that holds one start at most. It is measured
// from a fixed day, so that every worker arrives at the same.
func shortestGap(times cron.Schedule) time.Duration {
	gap := maxCatchUp
	last := times.Next(time.Unix(0, 0).UTC())
	for range 200 {
		next := times.Next(last)
		if next.IsZero() {
			break
		}
		gap, last = min(gap, next.Sub(last)), next
	}
	return gap
}
