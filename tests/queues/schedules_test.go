package queues

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sluiceflow/sluice/embedded"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/tests/harness"
)

// scheduled is a flow that notes the time at which each run was due.
func (l *ledger) scheduled(name string, schedule flow.Schedule, more ...flow.Stage) *flow.Node {
	note := flow.Func("note", func(ctx *flow.Context) error {
		l.note(ctx.Started.Format(time.RFC3339))
		return nil
	})
	return flow.New(name, append([]flow.Stage{note}, more...)...).OnSchedule(schedule)
}

func (p *project) schedule(name string) client.ScheduleHandle {
	return p.worker.Engine().Client().ScheduleClient().GetHandle(p.ctx, names.Project(p.config.Project).ScheduleID(name))
}

func (p *project) describeSchedule(name string) *client.ScheduleDescription {
	described, err := p.schedule(name).Describe(p.ctx)
	require.NoError(p.t, err)
	return described
}

// starts returns the times, in UTC, at which Temporal would start a flow in the given days.
func (p *project) starts(name string, from time.Time, days int) (times []string) {
	listed, err := p.Client().WorkflowService().ListScheduleMatchingTimes(p.ctx, &workflowservice.ListScheduleMatchingTimesRequest{
		Namespace: p.config.Temporal.Namespace, ScheduleId: p.schedule(name).GetID(),
		StartTime: timestamppb.New(from), EndTime: timestamppb.New(from.AddDate(0, 0, days)),
	})
	require.NoError(p.t, err)
	for _, start := range listed.GetStartTime() {
		times = append(times, start.AsTime().Format("Mon 15:04"))
	}
	return times
}

// dropSchedule keeps a frequent schedule from loading the server for the rest of the tests.
func (p *project) dropSchedule(name string) { assert.NoError(p.t, p.schedule(name).Delete(p.ctx)) }

func (p *project) awaitListed(name string) {
	harness.Until(p.t, "Temporal lists the schedule", func() bool {
		listed, err := p.Client().ScheduleClient().List(p.ctx, client.ScheduleListOptions{Query: "ScheduleId = '" + p.schedule(name).GetID() + "'"})
		require.NoError(p.t, err)
		return listed.HasNext()
	})
}

func (p *project) awaitGone(name string) {
	harness.Until(p.t, "the schedule is gone", func() bool {
		_, err := p.schedule(name).Describe(p.ctx)
		return history.IsGone(err)
	})
}

func TestSchedulesFollowTheProject(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, seen.scheduled("changed", flow.Schedule{Cron: "0 0 29 2 *"}), seen.scheduled("removed", flow.Schedule{Cron: "0 0 29 2 *"})).start()
	neighbour := newProject(t, p.config.Flows...).start()
	p.awaitListed("removed")
	p.stop()
	assert.False(t, p.start().describeSchedule("changed").Info.LastUpdateAt.After(time.Unix(0, 0)), "a schedule that is right is left alone")
	p.stop()

	p.config.Flows = []*flow.Node{seen.scheduled("changed", flow.Schedule{Cron: "@every 1s", TimeZone: "Asia/Kolkata"}), flow.New("removed", seen.reader())}
	p.start()
	defer p.dropSchedule("changed")
	harness.Until(t, "the changed schedule starts a run", func() bool { return len(seen.all()) > 0 })
	assert.Contains(t, seen.all()[0], "+05:30")
	p.awaitGone("removed")
	assert.NotNil(t, neighbour.describeSchedule("removed"))
}

func TestANightlyRunStartsOnceWhenTheClocksChange(t *testing.T) {
	t.Parallel()
	p := fromYAML(t, example(t, "schedules.md", "nightly")).start()
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	_, spring := time.Date(time.Now().Year()+1, 1, 1, 0, 0, 0, 0, berlin).ZoneBounds()
	_, autumn := spring.ZoneBounds()
	assert.Equal(t, []string{"Sat 01:30", "Sun 01:00", "Mon 00:30"}, p.starts("nightly", spring.Add(-36*time.Hour).UTC(), 3))
	assert.Equal(t, []string{"Sat 00:30", "Sun 02:00", "Mon 01:30"}, p.starts("nightly", autumn.Add(-36*time.Hour).UTC(), 3))
	policy := p.describeSchedule("nightly").Schedule.Policy
	assert.Equal(t, enumspb.SCHEDULE_OVERLAP_POLICY_SKIP, policy.Overlap)
	assert.Equal(t, 6*time.Hour, policy.CatchupWindow)
}

func TestExpressionsMeanWhatTheyDoInCron(t *testing.T) {
	t.Parallel()
	// The week from Monday, 1 January 2091.
	week := time.Date(2090, 12, 31, 23, 59, 0, 0, time.UTC)
	for expression, want := range map[string]struct {
		starts  []string
		catchUp time.Duration
	}{
		"0 6 3 1 FRI":                   {[]string{"Wed 06:00", "Fri 06:00"}, 24 * time.Hour},
		"10,11,40 0 ? JAN SUN":          {[]string{"Sun 00:10", "Sun 00:11", "Sun 00:40"}, time.Minute},
		"CRON_TZ=Asia/Tokyo 0 12 * * 2": {[]string{"Tue 03:00"}, 24 * time.Hour},
		"@monthly":                      {[]string{"Mon 00:00"}, 24 * time.Hour},
	} {
		p := newProject(t, new(ledger).scheduled("f", flow.Schedule{Cron: expression})).start()
		assert.Equal(t, want.starts, p.starts("f", week, 7), expression)
		assert.Equal(t, want.catchUp, p.describeSchedule("f").Schedule.Policy.CatchupWindow, expression)
		p.stop()
	}
}

func TestOverlapSaysWhatHappensWhileARunGoesOn(t *testing.T) {
	t.Parallel()
	for _, overlap := range []flow.Overlap{"", flow.OverlapSkip, flow.OverlapQueue} {
		t.Run(string(overlap), func(t *testing.T) {
			t.Parallel()
			var seen ledger
			p := newProject(t, seen.scheduled("f", flow.Schedule{Cron: "@every 1s", Overlap: overlap, CatchUp: time.Hour}, flow.WaitEvent("w", "go"))).start()
			defer p.dropSchedule("f")
			if overlap == "" {
				harness.Until(t, "two runs wait at once", func() bool { return len(p.triggers()) >= 2 })
				return
			}
			harness.Until(t, "a run waits", func() bool { return len(p.triggers()) > 0 })
			first, err := time.Parse(time.RFC3339, seen.all()[0])
			require.NoError(t, err)
			harness.Until(t, "further starts have been due", func() bool {
				return time.Since(first) > 3*time.Second && (overlap == flow.OverlapQueue || p.describeSchedule("f").Info.NumActionsSkippedOverlap > 0)
			})
			assert.Len(t, seen.all(), 1)
			p.send(event("go", "1"))
			harness.Until(t, "the next run has begun", func() bool { return len(seen.all()) > 1 })
			assert.Equal(t, overlap == flow.OverlapQueue, seen.all()[1] == first.Add(time.Second).Format(time.RFC3339), "%v", seen.all())
		})
	}
}

func TestAStartThatWasMissedWhileTheServerWasDownIsMadeOnce(t *testing.T) {
	t.Parallel()
	var seen ledger
	p, dir := newProject(t, seen.scheduled("f", flow.Schedule{Cron: "@every 2s", CatchUp: time.Hour})), t.TempDir()
	serveUntil := func(what string, condition func() bool) {
		server, err := embedded.Open(p.ctx, embedded.Config{Dir: dir, Logger: p.config.Logger})
		require.NoError(t, err)
		defer func() { assert.NoError(t, server.Close()) }()
		p.config.Temporal = server.ClientOptions()
		defer p.start().stop()
		harness.Until(t, what, condition)
	}
	serveUntil("the schedule works", func() bool { return len(seen.all()) > 0 })
	missed := time.Now().Truncate(2 * time.Second).Add(2 * time.Second).UTC()
	time.Sleep(time.Until(missed) + time.Second)
	due := func(moment time.Time) int {
		return len(slices.DeleteFunc(seen.all(), func(entry string) bool { return entry != moment.Format(time.RFC3339) }))
	}
	serveUntil("the schedule has caught up", func() bool { return due(missed) > 0 && due(missed.Add(4*time.Second)) > 0 })
	assert.Equal(t, 1, due(missed))
}
