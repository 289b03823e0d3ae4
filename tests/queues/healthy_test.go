package queues

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/queueadapter/dirinbox"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
	"github.com/sluiceflow/sluice/tests/harness"
	"github.com/sluiceflow/sluice/worker"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// sweepAtOnce sweeps with several workers at the same time.
func sweepAtOnce(p *project, workers ...*worker.Worker) []sweep.Repair {
	repairs := make([][]sweep.Repair, len(workers))
	var all sync.WaitGroup
	for i, w := range workers {
		all.Go(func() {
			var err error
			repairs[i], err = w.Sweep(p.ctx)
			assert.NoError(p.t, err)
		})
	}
	all.Wait()
	return slices.Concat(repairs...)
}

// This test runs alone, since its burst of runs can keep a slow machine from answering other tests in time.
func TestTwoSweepsRunEachOfManyUnnoticedFilesOnce(t *testing.T) {
	const count = 500
	var seen ledger
	deaf := dirinbox.Config{Ready: dirinbox.ReadyRename, DiscardNotifications: true}
	p := newProject(t, flow.New("f", seen.reader()).OnFile("*.csv")).withInbox(deaf).start()
	other := harness.Start(t, p.withInbox(deaf).config)
	var want []string
	for i := range count {
		p.drop(fmt.Sprint(i, ".csv"), fmt.Sprint(i))
		want = append(want, fmt.Sprint(i, ".csv=", i))
	}
	p.rest()
	assert.Empty(t, p.states())

	repairs := sweepAtOnce(p, p.worker, other)
	assert.Len(t, repairs, count)
	assert.Equal(t, sweep.FileWithoutRecord, repairs[0].Rule)
	records := p.records(starter.FileFilter{State: flow.StateConsumed})
	require.Len(t, records, count)
	p.succeedAll(records)
	assert.ElementsMatch(t, want, seen.all())
	assert.Len(t, p.states(), count)
}

func TestSweepsLeaveABusyHealthyProjectAlone(t *testing.T) {
	t.Parallel()
	const runs = 20
	keyed := func(node *flow.Node) *flow.Node { return node.Key(flow.Param[string]("day").Get) }
	p := newProject(t, flow.New("f",
		flow.WaitAll("all", fileOfDay("part", "part_{day}"), flow.WaitAny("any", keyed(flow.WaitEvent("votes", "vote")).Count(2), flow.WaitFor("t", time.Hour))),
		keyed(streamOf(2, new(ledger).batcher())),
	).OnFile("order_{day}"))
	p.config.HistoryLength, p.config.AckTimeout = 60, time.Nanosecond
	other := harness.Start(t, p.start().config)
	var done atomic.Bool
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	defer done.Store(true)
	sweeping.Go(func() {
		for !done.Load() {
			assert.Empty(t, sweepAtOnce(p, p.worker, other))
			time.Sleep(20 * time.Millisecond)
		}
	})
	for i := range runs {
		day := fmt.Sprint(i)
		p.drop("order_"+day, day)
		for _, name := range []string{"vote", "row", "vote", "row"} {
			p.send(starter.Event{Name: name, Key: day})
		}
		p.drop("part_"+day, day)
	}
	orders := starter.FileFilter{Name: "order_*"}
	harness.Until(t, "all orders have come", func() bool { return len(p.records(orders)) == runs })
	p.succeedAll(p.records(orders))
	assert.Len(t, p.records(starter.FileFilter{State: flow.StateConsumed}), 6*runs)
}

func TestSweepLeavesAloneAnOfferThatBeginsWhileItReadsTheQueues(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid")))
	p.config.AckTimeout = time.Nanosecond
	var offering atomic.Bool
	swept, endSweep := context.WithCancel(p.ctx)
	defer endSweep()
	run := p.intercept(func(request any) (bool, error) {
		if isSignal(request, queue.OfferSignal, "") {
			offering.Store(true)
			<-swept.Done()
		}
		return false, nil
	}).start().beginWaiting("f", nil, 1)
	p.rest(run)

	// The first event gives the sweep a reason to read the queues again.
	beforeReads := []func(){
		func() { p.send(event("stray", "s")); p.rest() },
		func() { p.send(event("paid", "e")); harness.Until(t, "the offer is on its way", offering.Load) },
	}
	sweeper, err := worker.New(p.ctx, p.intercept(func(request any) (bool, error) {
		if _, reads := request.(*workflowservice.GetWorkflowExecutionHistoryRequest); reads && len(beforeReads) > 0 {
			beforeReads[0]()
			beforeReads = beforeReads[1:]
		}
		return false, nil
	}).config)
	require.NoError(t, err)
	defer harness.Stop(t, sweeper)
	repairs, err := sweeper.Sweep(p.ctx)
	require.NoError(t, err)
	require.Empty(t, beforeReads)
	assert.Empty(t, repairs)
	endSweep()
	p.finish(run, flow.Success)
}

func TestSweepTakesNoFailureForAnAnswer(t *testing.T) {
	t.Parallel()
	unavailable := status.Error(codes.Unavailable, "no connection")
	describesRun := func(request any) bool {
		describe, ok := request.(*workflowservice.DescribeWorkflowExecutionRequest)
		return ok && !strings.HasSuffix(describe.GetExecution().GetWorkflowId(), names.Project("").QueueID())
	}
	lists := func(request any) bool {
		_, ok := request.(*workflowservice.ListWorkflowExecutionsRequest)
		return ok
	}
	for name, fault := range map[string]struct {
		hits func(any) bool
		err  error
	}{
		"the server is away":          {func(any) bool { return true }, unavailable},
		"the run cannot be reached":   {describesRun, unavailable},
		"the namespace is unknown":    {describesRun, serviceerror.ToStatus(serviceerror.NewNamespaceNotFound("default")).Err()},
		"the listing misses each run": {lists, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid"))).start()
			run := p.beginWaiting("f", nil, 1)
			lengths := p.rest(run)
			var broken atomic.Bool
			sweeper, err := worker.New(p.ctx, p.intercept(func(request any) (bool, error) { return broken.Load() && fault.hits(request), fault.err }).config)
			require.NoError(t, err)
			defer harness.Stop(t, sweeper)
			broken.Store(true)
			repairs, err := sweeper.Sweep(p.ctx)
			assert.Equal(t, fault.err != nil, err != nil, "%v", err)
			assert.Empty(t, repairs)
			assert.Equal(t, lengths, p.rest(run))
		})
	}
}

func TestAWorkerSweepsByItself(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid")))
	lost := p.loseOnce(queue.OfferSignal, "")
	p.config.SweepEvery = 100 * time.Millisecond
	p.start().send(event("paid", "e"))
	p.finish(p.begin("f", nil), flow.Success)
	assert.True(t, lost())
}
