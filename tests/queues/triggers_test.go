package queues

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/codec"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/internal/queueclient"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
	"github.com/sluiceflow/sluice/tests/harness"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

func TestAnEventIsKeptUntilItsWaitAndMatchesByKey(t *testing.T) {
	t.Parallel()
	p := fromYAML(t, example(t, "triggers.md", "ship_order"))
	early := starter.Event{Name: "payment", Key: "7", ID: "early", Data: map[string]int64{"cents": 1<<62 + 1}}
	p.send(early, early, event("stray", "stray"))
	p.start().await("early waiting", "stray unexpected")

	other := p.beginWaiting("ship_order", flow.Params{"order": "8"}, 1)
	trigger := p.triggers()[0]
	assert.Equal(t, `event payment with key "8"`, trigger.WaitingFor)
	assert.Equal(t, "event", trigger.Kind)
	assert.Equal(t, 48*time.Hour, trigger.Deadline.Sub(trigger.Since))

	report := p.finish(p.begin("ship_order", flow.Params{"order": "7"}), flow.Success)
	assert.Equal(t, json.RawMessage(`{"cents":4611686018427387905}`), waited(t, report, "paid").Data)
	p.send(early, starter.Event{Name: "payment", Key: "8", ID: "late"})
	assert.Equal(t, "late", p.finish(other, flow.Success).Events[0].ID)
	p.await("early consumed", "stray unexpected", "late consumed")
}

func TestAnEventStartsOneRunHoweverOftenItIsSent(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", flow.Func("s", func(ctx *flow.Context) error {
		got, err := ctx.Event()
		seen.note(got.ID)
		return err
	})).OnEvent("signup")).start()
	p.send(event("signup", "a/ä b"), event("signup", "a/ä b"))
	p.succeedAll(p.await("a/ä b consumed"))
	p.send(event("signup", "a/ä b"), event("signup", "b"))
	p.succeedAll(p.await("a/ä b consumed", "b consumed"))
	assert.Equal(t, []string{"a/ä b", "b"}, seen.all())

	_, err := p.Send(p.ctx, event("signup", "c"), starter.Event{Name: "signup", Offset: new(int64(-1))})
	assert.ErrorContains(t, err, "offset cannot be negative")
	assert.Len(t, p.states(), 2)
}

func TestAnEventExpiresLikeAFile(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid")))
	p.config.WaitLifespan = time.Millisecond
	p.start().send(starter.Event{Name: "paid", ID: "e", Data: 5})
	p.await("e expired")
	run := p.beginWaiting("f", nil, 1)
	_, err := p.RequeueFile(p.ctx, "e")
	require.NoError(t, err)
	assert.Equal(t, "5", string(waited(t, p.finish(run, flow.Success), "w").Data))
}

func TestACounterCountsDistinctIDs(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("votes", "vote").Count(3))).start()
	run := p.beginWaiting("f", nil, 1)
	for range 3 {
		p.send(event("vote", "a"))
	}
	p.rest(run)
	trigger := p.triggers()[0]
	assert.Equal(t, "event vote (1 of 3 have come)", trigger.WaitingFor)
	assert.Equal(t, []string{"a"}, trigger.Received)
	assert.Equal(t, flow.InProgress, p.status(run))

	p.send(event("vote", "b"), event("vote", "c"), event("vote", "d"))
	assert.Len(t, waited(t, p.finish(run, flow.Success), "votes").Events, 3)
	p.await("a consumed", "b consumed", "c consumed", "d waiting")
}

func TestTimersFireAtTheirTime(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f",
		flow.WaitFor("pause", 300*time.Millisecond),
		flow.WaitUntil("past", func(*flow.Context) (time.Time, error) { return time.Unix(1, 0), nil }),
		flow.WaitUntil("moment", func(ctx *flow.Context) (time.Time, error) { return ctx.Started.Add(2 * time.Second), nil }),
	)).start()
	report := p.finish(p.begin("f", nil), flow.Success)
	assert.GreaterOrEqual(t, report.Stage("pause").Ended.Sub(report.Stage("pause").Started), 300*time.Millisecond)
	assert.GreaterOrEqual(t, report.Ended.Sub(report.Started), 2*time.Second)
	assert.Empty(t, p.triggers())
}

func TestATimeoutNamesWhatIsMissingAndSwallowsNothing(t *testing.T) {
	t.Parallel()
	p := fromYAML(t, replaced(t, example(t, "triggers.md", "close_day"), "timeout: 4h", "timeout: 3s")).start()
	p.drop("sales_2027-03-01.csv", "1")
	p.drop("stock_2027-02-28.csv", "2")
	p.await("sales_2027-03-01.csv waiting", "stock_2027-02-28.csv waiting")
	run := p.begin("close_day", flow.Params{"date": "2027-03-01"})
	report := p.finish(run, flow.Cancelled)
	assert.Empty(t, report.Files)
	assert.Empty(t, p.triggers())
	assert.Equal(t, []string{"sales_2027-03-01.csv waiting", "stock_2027-02-28.csv waiting"}, p.states())
	alert := contentOf(t, flow.Record{Arrival: flow.Arrival{Path: p.config.File.Dir + "/alerts.txt"}})
	assert.Equal(t, report.Failure.Message+"\n", alert)
	assert.Contains(t, alert, "refunds_2027-03-01.csv, stock_2027-03-01.csv")
}

func TestACancelledRunLeavesNoTriggerAndSwallowsNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitAll("all", flow.WaitFile("a", "a"), flow.WaitFile("b", "b*").Count(2), flow.WaitFor("t", time.Hour)))).start()
	run := p.beginWaiting("f", nil, 3)
	p.drop("a", "a")
	p.drop("b1", "b")
	p.await("a consumed", "b1 consumed")
	p.rest(run)
	report := harness.Reach(t, p.Engine, run, "a", flow.Success)
	assert.Contains(t, report.Stage("all").WaitingFor, "b* (1 of 2 have come), the time ")
	require.NoError(t, p.Cancel(p.ctx, run))
	assert.Empty(t, p.finish(run, flow.Cancelled).Files)
	assert.Empty(t, p.triggers())
	assert.Equal(t, []string{"a waiting", "b1 waiting"}, p.states())
}

func TestOnTimeoutContinueGoesOnWithWhatHasCome(t *testing.T) {
	t.Parallel()
	p := fromYAML(t, replaced(t, example(t, "triggers.md", "collect_bids"), "timeout: 1h", "timeout: 3s")).start()
	p.send(event("bid", "a"))
	report := p.finish(p.begin("collect_bids", nil), flow.Success)
	result := waited(t, report, "bids")
	assert.True(t, result.TimedOut)
	assert.Equal(t, []string{"event bid (1 of 5 have come)"}, result.Missing)
	assert.Len(t, report.Events, 1)
	assert.Equal(t, []string{"a consumed"}, p.states())
}

func TestADeadlineThatFallsWhileNoWorkerRunsFiresOnce(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid").Timeout(5*time.Second)).OnCancel(func(ctx *flow.Context) error {
		failure, err := ctx.Failure()
		seen.note(failure.Message)
		return err
	})).start()
	run := p.begin("f", nil)
	harness.Until(t, "the run has set its timer", func() bool { return len(p.triggers()) > 0 || len(seen.all()) > 0 })
	p.stop()
	time.Sleep(5 * time.Second)
	p.start().finish(run, flow.Cancelled)
	assert.Equal(t, []string{"timed out after 5s waiting for event paid"}, seen.all())
	assert.Empty(t, p.triggers())
}

func TestNestedCascadesConsumeOnlyWhatWon(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitAll("root",
		flow.WaitAny("either", flow.WaitAll("both", flow.WaitEvent("a", "a"), flow.WaitEvent("b", "b")), flow.WaitEvent("c", "c"), flow.WaitFor("t", time.Hour)),
		flow.WaitEvent("d", "d"),
	))).start()
	run := p.beginWaiting("f", nil, 5)
	assert.Equal(t, "root", p.triggers()[0].Root)
	p.send(event("a", "a"))
	harness.Reach(t, p.Engine, run, "a", flow.Success)
	p.send(event("c", "c"))
	p.await("a waiting", "c consumed")
	p.send(event("b", "b"))
	p.rest(run)
	assert.Equal(t, []string{"a waiting", "c consumed", "b waiting"}, p.states(), "a loser holds nothing while its root goes on")
	assert.Empty(t, p.sweep())

	p.send(event("d", "d"))
	report := p.finish(run, flow.Success)
	p.await("a waiting", "c consumed", "b waiting", "d consumed")
	type root struct {
		Either map[string]json.RawMessage
		D      flow.Waited
	}
	result, err := flow.Key[root]("root").In(report.Data)
	require.NoError(t, err)
	assert.Contains(t, result.Either, "c")
	assert.NotContains(t, result.Either, "both")
	assert.Equal(t, "d", result.D.ID)
	assert.Equal(t, flow.Skipped, report.Stage("a").Status)
	assert.Empty(t, p.triggers())
}

func TestAnyTakesOneOfTwoThatAreThere(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitAny("any", flow.WaitEvent("a", "a"), flow.WaitEvent("b", "b")))).start()
	p.send(event("a", "a"), event("b", "b"))
	first, second := p.finish(p.begin("f", nil), flow.Success), p.finish(p.begin("f", nil), flow.Success)
	require.Len(t, first.Events, 1)
	require.Len(t, second.Events, 1)
	assert.NotEqual(t, first.Events[0].ID, second.Events[0].ID)
}

func TestAChildThatHasEndedTakesNoLateArrival(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitAll("all",
		flow.WaitEvent("optional", "optional").Timeout(time.Millisecond).ContinueOnTimeout(),
		flow.WaitEvent("checked", "checked").Check(func(*flow.Context) (bool, error) { return true, nil }).StuckAfter(time.Nanosecond),
		flow.WaitEvent("last", "last"),
	))).start()
	run := p.beginWaiting("f", nil, 3)
	assert.Len(t, p.sweep(), 1)
	p.awaitTrigger("all/optional", fired)
	p.awaitTrigger("all/checked", fired)
	assert.Empty(t, p.sweep(), "a check that has said yes is not asked again")
	p.send(event("optional", "1"), event("checked", "2"), event("last", "3"))
	assert.Len(t, p.finish(run, flow.Success).Events, 1)
	p.await("1 waiting", "2 waiting", "3 consumed")
}

func TestAYesCountsWhenItsWaitWasRegisteredAgainDuringTheCheck(t *testing.T) {
	t.Parallel()
	timerEnded := make(chan struct{})
	slowYes := func(ctx *flow.Context) (bool, error) {
		select {
		case <-timerEnded:
			return true, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	// A timer that ends has the other waits of its cascade registered again.
	p := newProject(t, flow.New("f", flow.WaitAll("all",
		flow.WaitFor("timer", time.Hour).Check(func(*flow.Context) (bool, error) { return true, nil }).StuckAfter(time.Nanosecond),
		flow.WaitEvent("checked", "checked").Check(slowYes).StuckAfter(time.Nanosecond),
	))).start()
	run := p.beginWaiting("f", nil, 2)
	repairs := make(chan []sweep.Repair, 1)
	go func() { repairs <- sweepAtOnce(p, p.worker) }()
	p.awaitTrigger("all/timer", fired)
	close(timerEnded)
	assert.Len(t, <-repairs, 2)
	p.finish(run, flow.Success)
}

func TestWaitsWorkAtAnyDepth(t *testing.T) {
	t.Parallel()
	shops := func(*flow.Context) ([]string, error) { return []string{"1", "2"}, nil }
	planned := flow.WaitEvent("planned", "planned")
	p := newProject(t, flow.New("f",
		flow.Parallel("p",
			flow.New("outer", flow.New("inner", flow.WaitFile("deep", "deep"))),
			flow.ForEach("shops", shops, flow.Param[string]("day"), fileOfDay("shop", "shop_{day}")).Limit(2),
			flow.Dynamic("dynamic", func(*flow.Context) (*flow.Node, error) { return planned, nil }, planned)),
		flow.New("skipped", flow.Func("never", func(*flow.Context) error { return nil })).
			If(func(*flow.Context) (bool, error) { return false, nil }).Hook(flow.HookSkip, flow.WaitEvent("hooked", "hooked")),
	)).start()
	run := p.beginWaiting("f", nil, 4)
	for _, name := range []string{"shop_2", "shop_1", "deep"} {
		p.drop(name, name)
	}
	p.send(event("planned", "planned"), event("hooked", "hooked"))
	report := p.finish(run, flow.Success)
	stages := map[string]string{}
	for _, taken := range append(report.Files, report.Events...) {
		stages[taken.Name] = taken.Stage
	}
	assert.Equal(t, map[string]string{
		"deep": "p/outer/inner/deep", "shop_1": "p/shops/shops[0]/shop", "shop_2": "p/shops/shops[1]/shop",
		"planned": "p/dynamic/planned", "hooked": "skipped/on_skip:hooked",
	}, stages)
}

func TestWaitsKeepWhatTheyHaveWhenTheRunContinuesAsNew(t *testing.T) {
	t.Parallel()
	const votes = 12
	p := newProject(t, flow.New("f", flow.WaitAll("all",
		flow.WaitEvent("first", "first"),
		flow.WaitAny("any", flow.WaitEvent("loser", "loser").Count(2), flow.WaitEvent("winner", "winner")),
		flow.WaitEvent("votes", "vote").Count(votes),
	)))
	p.config.HistoryLength = 25
	run := p.start().beginWaiting("f", nil, 4)
	want := []string{"first consumed", "loser waiting", "winner consumed"}
	for _, name := range []string{"first", "loser", "winner"} {
		p.send(event(name, name))
		p.rest(run)
	}
	for i := range votes {
		assert.Equal(t, want, p.states())
		p.send(event("vote", fmt.Sprint(i)))
		p.rest(run)
		want = append(want, fmt.Sprint(i, " consumed"))
		assert.Empty(t, p.sweep())
	}
	report := p.finish(run, flow.Success)
	assert.Len(t, report.Events, votes+2)
	assert.Equal(t, "first", waited(t, report, "first").ID)
	assert.Equal(t, want, p.states())
	assert.Empty(t, p.triggers())
	assert.Greater(t, len(p.histories(p.WorkflowID(run))), 3)
}
func TestARepeatedOfferToANewHistoryReleasesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitAll("all", flow.WaitEvent("a", "a"), flow.WaitEvent("b", "b")))).start()
	run := p.beginWaiting("f", nil, 2)
	p.send(event("a", "a"))
	harness.Reach(t, p.Engine, run, "a", flow.Success)
	p.rest(run)
	p.stop()

	// The run's state begins a new history, as when it continues as new, and the offer is there before the first task.
	view, err := (&queueclient.Client{Temporal: p.Client(), Project: names.Project(p.config.Project), Converter: codec.Converter()}).Read(p.ctx)
	require.NoError(t, err)
	p.terminate(p.WorkflowID(run))
	require.NoError(t, p.Cancel(p.ctx, run))
	first := p.history(p.WorkflowID(run), "")[0].GetWorkflowExecutionStartedEventAttributes()
	var input workflows.Input
	require.NoError(t, codec.Converter().FromPayloads(first.GetInput(), &input))
	input.State.Cancelled, input.State.Attempts = false, nil
	p.terminate(p.WorkflowID(run))
	held := view.Triggers()[0]
	require.Len(t, held.Held, 1)
	_, err = p.Client().SignalWithStartWorkflow(p.ctx, p.WorkflowID(run), queue.OfferSignal, queue.Offer{Wait: held.Wait},
		client.StartWorkflowOptions{TaskQueue: first.GetTaskQueue().GetName()}, "f", &input)
	require.NoError(t, err)

	p.start().send(event("b", "b"))
	assert.Len(t, p.finish(run, flow.Success).Events, 2)
	p.await("a consumed", "b consumed")
}
