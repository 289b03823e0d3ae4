package queues

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
	"github.com/sluiceflow/sluice/tests/harness"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const rows = flow.Key[flow.Waited]("rows")

func row(offset int) starter.Event {
	return starter.Event{Name: "row", ID: strconv.Itoa(offset), Offset: new(int64(offset))}
}

// batcher is a stream's body that notes the ids of each batch.
func (l *ledger) batcher() *flow.Node {
	return flow.Func("note", func(ctx *flow.Context) error {
		batch, err := rows.Get(ctx)
		var ids []string
		for _, event := range batch.Events {
			ids = append(ids, event.ID)
		}
		l.note(fmt.Sprint(ids))
		return err
	})
}

func streamOf(count int, body ...flow.Stage) *flow.Node {
	return flow.Stream("rows", "row", body...).Until(func(ctx *flow.Context) (bool, error) {
		batch, err := rows.Get(ctx)
		return batch.Count >= count, err
	})
}

func TestEventsThatComeWhileTheBodyRunsAreOneBatch(t *testing.T) {
	t.Parallel()
	var seen ledger
	hold := newBarrier()
	p := newProject(t, flow.New("f", streamOf(4, seen.batcher(), hold.stage()))).start()
	run := p.beginWaiting("f", nil, 1)
	p.send(event("row", "z"))
	hold.await(t)
	for _, id := range []string{"c", "b", "c", "z", "a"} {
		p.send(event("row", id))
	}
	hold.open()
	p.finish(run, flow.Success)
	assert.Equal(t, []string{"[z]", "[c b a]"}, seen.all())
}

func TestAStreamWaitsAtAGapAndKeepsItsPositionBetweenRuns(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", streamOf(3, seen.batcher()).FromOffset(10))).start()
	run := p.beginWaiting("f", nil, 1)
	p.send(row(12), row(11))
	p.rest(run)
	assert.Equal(t, "stream row (offset 10; later ones have come)", p.triggers()[0].WaitingFor)
	p.send(row(10))
	p.finish(run, flow.Success)

	again := row(11)
	again.ID = "again"
	p.send(again, row(15), row(14), row(13))
	p.finish(p.begin("f", nil), flow.Success)
	assert.Equal(t, []string{"[10 11 12]", "[13 14 15]"}, seen.all())
	assert.Contains(t, p.states(), "again duplicate")
}

func TestRetryRepeatsOnlyTheBatchThatFailed(t *testing.T) {
	t.Parallel()
	for strategy, status := range map[flow.Strategy]flow.Status{flow.CancelOnError: flow.Cancelled, flow.IgnoreOnError: flow.Failed} {
		t.Run(string(strategy), func(t *testing.T) {
			t.Parallel()
			var seen ledger
			var fixed atomic.Bool
			fixed.Store(true)
			last := func(ctx *flow.Context) (bool, error) {
				event, err := ctx.Event()
				return event.ID == "4", err
			}
			p := newProject(t, flow.New("f", flow.Stream("rows", "row", failUntil(&fixed), seen.batcher()).Until(last)).Strategy(strategy)).start()
			p.send(row(1))
			run := p.begin("f", nil)
			harness.Until(t, "the first batch is done", func() bool { return len(seen.all()) == 1 })
			fixed.Store(false)
			p.send(row(2), row(3))
			p.finish(run, status)
			p.send(row(4))
			p.await("1 consumed", "2 failed", "3 failed", "4 waiting")
			fixed.Store(true)
			require.NoError(t, p.Retry(p.ctx, run))
			p.finish(run, flow.Success)
			assert.Equal(t, []string{"[1]", "[2 3]", "[4]"}, seen.all())
		})
	}
}

func TestWhatABodyWaitedForIsCommittedWithItsBatch(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", streamOf(2, flow.WaitFile("w", "part*"), seen.reader()))).start()
	p.send(row(1))
	p.drop("part1", "1")
	run := p.begin("f", nil)
	harness.Until(t, "the body has run", func() bool { return len(seen.all()) == 1 })
	p.rest(run)
	require.NoError(t, p.Cancel(p.ctx, run))
	p.finish(run, flow.Cancelled)
	p.await("1 consumed", "part1 consumed")
	p.send(row(2))
	p.drop("part2", "2")
	require.NoError(t, p.Retry(p.ctx, run))
	p.finish(run, flow.Success)
	assert.Equal(t, []string{"part1=1", "part2=2"}, seen.all())
}

func TestRetryOfATerminatedRunRepeatsNoFinishedBatch(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", streamOf(2, seen.batcher())))
	lost := p.loseOnce(queue.PostSignal, `"commit"`)
	p.start().send(row(1))
	run := p.begin("f", nil)
	harness.Until(t, "the first batch is done", lost)
	p.rest(run)
	p.terminate(p.WorkflowID(run))
	p.repaired(sweep.OwnerGone)
	p.send(row(2))
	require.NoError(t, p.Retry(p.ctx, run))
	p.finish(run, flow.Success)
	assert.Equal(t, []string{"[1]", "[2]"}, seen.all())
	p.await("1 consumed", "2 consumed")
}

func streamOrDone(body ...flow.Stage) *flow.Node {
	return flow.New("f", flow.WaitAny("any", flow.Stream("rows", "row", body...), flow.WaitEvent("done", "done")))
}

func TestAStreamThatLosesFinishesItsBatch(t *testing.T) {
	t.Parallel()
	var seen ledger
	hold := newBarrier()
	p := newProject(t, streamOrDone(hold.stage(), seen.batcher())).start()
	run := p.beginWaiting("f", nil, 2)
	p.send(row(1))
	hold.await(t)
	p.send(event("done", "done"), row(2))
	harness.Reach(t, p.Engine, run, "done", flow.Success)
	hold.open()
	p.finish(run, flow.Success)
	assert.Equal(t, []string{"[1]"}, seen.all())
	p.await("1 consumed", "done consumed", "2 waiting")
}

func TestCancellingARunStopsTheBodyOfAStreamInACascade(t *testing.T) {
	t.Parallel()
	hold := newBarrier()
	p := newProject(t, streamOrDone(hold.stage())).start()
	run := p.begin("f", nil)
	p.send(row(1))
	hold.await(t)
	require.NoError(t, p.Cancel(p.ctx, run))
	p.finish(run, flow.Cancelled)
	p.await("1 failed")
}

func TestABodyThatFailsFailsTheCascade(t *testing.T) {
	t.Parallel()
	p := newProject(t, streamOrDone(failUntil(new(atomic.Bool)))).start()
	p.send(row(1))
	assert.Equal(t, "broken", p.finish(p.begin("f", nil), flow.Cancelled).Failure.Message)
	p.await("1 failed")
}

func TestAStreamEndsAtItsTimeout(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", streamOf(1, new(ledger).batcher()).Timeout(100*time.Millisecond).ContinueOnTimeout())).start()
	assert.Equal(t, []string{"stream row"}, waited(t, p.finish(p.begin("f", nil), flow.Success), "rows").Missing)
	assert.Empty(t, p.triggers())
}

func TestTheDocumentedStreamLoadsItsRowsInOrder(t *testing.T) {
	t.Parallel()
	p := fromYAML(t, example(t, "triggers.md", "replicate")).start()
	p.send(starter.Event{Name: "change", Key: "users", Offset: new(int64(1)), Data: map[string]bool{"last": true}}, starter.Event{Name: "change", Key: "users", Offset: new(int64(0))})
	p.finish(p.begin("replicate", flow.Params{"table": "users"}), flow.Success)
	assert.Equal(t, "[0,1]\n", contentOf(t, flow.Record{Arrival: flow.Arrival{Path: p.config.File.Dir + "/offsets.txt"}}))
}

func TestALongStreamHandsOverEachEventOnceAndInOrderThroughAWorkerStop(t *testing.T) {
	t.Parallel()
	const count, stopAt = 20_000, 8_000
	var mu sync.Mutex
	var got []int64
	// A body that the stop cuts off is run again with the same key, as any stage is.
	keys, halfway := map[string]bool{}, make(chan struct{})
	reached := sync.OnceFunc(func() { close(halfway) })
	p := newProject(t, flow.New("f", streamOf(count, flow.Func("load", func(ctx *flow.Context) error {
		batch, err := rows.Get(ctx)
		mu.Lock()
		defer mu.Unlock()
		if err != nil || keys[ctx.Key] {
			return err
		}
		keys[ctx.Key] = true
		for _, event := range batch.Events {
			got = append(got, *event.Offset)
		}
		if len(got) >= stopAt {
			reached()
		}
		return nil
	})).FromOffset(0)))
	p.config.HistoryLength = 300
	run := p.start().begin("f", nil)

	random, want := rand.New(rand.NewPCG(1, 2)), make([]int64, count)
	var events []starter.Event
	for offset := range count {
		want[offset], events = int64(offset), append(events, row(offset))
		switch repeat := row(random.IntN(offset + 1)); random.IntN(20) {
		case 0:
			events = append(events, repeat)
		case 1:
			repeat.ID = ""
			events = append(events, repeat)
		}
	}
	stopped := false
	for chunk := range slices.Chunk(events, 700) {
		random.Shuffle(len(chunk), func(i, j int) { chunk[i], chunk[j] = chunk[j], chunk[i] })
		for part := range slices.Chunk(chunk, 250) {
			p.send(part...)
		}
		if !stopped && slices.ContainsFunc(chunk, func(event starter.Event) bool { return *event.Offset > stopAt+4_000 }) {
			select {
			case <-halfway:
			case <-p.ctx.Done():
			}
			p.stop()
			stopped = true
		}
	}
	p.start().finish(run, flow.Success)
	assert.True(t, slices.Equal(want, got), "%d offsets, sorted: %t", len(got), slices.IsSorted(got))
	lengths := p.histories(p.WorkflowID(run))
	assert.Greater(t, len(lengths), 2)
	assert.Less(t, slices.Max(lengths), 400)
	assert.Empty(t, p.records(starter.FileFilter{State: flow.StateWaiting}))
}
