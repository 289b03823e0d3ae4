package queues

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
)

func failsOnce() *flow.Node {
	var tried atomic.Bool
	return flow.Func("load", func(*flow.Context) error {
		if tried.Swap(true) {
			return nil
		}
		return errors.New("broken")
	})
}

func (p *project) retry(run string) *flow.Report {
	p.t.Helper()
	require.NoError(p.t, p.Retry(p.ctx, run))
	return p.finish(run, flow.Success)
}

func TestRetryWaitsAgainAfterATimeout(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("a", "a"), flow.WaitAll("all", flow.WaitEvent("b", "b"), flow.WaitEvent("c", "c")).Timeout(time.Second)).
		Strategy(flow.IgnoreOnError)).start()
	p.send(event("a", "a"), event("b", "b"))
	run := p.begin("f", nil)
	p.finish(run, flow.Failed)
	p.send(event("c", "c"))
	p.await("a failed", "b waiting", "c waiting")
	p.retry(run)
	p.await("a consumed", "b consumed", "c consumed")
}

func TestRetryKeepsTheWinnerOfAny(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitAny("any", longAgo("cutoff"), flow.WaitEvent("a", "a"), flow.WaitEvent("b", "b")), failsOnce())).start()
	p.send(event("b", "b"))
	run := p.begin("f", nil)
	p.finish(run, flow.Cancelled)
	p.send(event("a", "a"))
	p.retry(run)
	p.await("b consumed", "a waiting")
}

func TestRetryDoesNotReopenAStreamThatHadEnded(t *testing.T) {
	t.Parallel()
	var batches atomic.Int32
	p := newProject(t, flow.New("f", streamOf(1, flow.Func("apply", func(*flow.Context) error { batches.Add(1); return nil })), failsOnce())).start()
	p.send(row(0))
	run := p.begin("f", nil)
	p.finish(run, flow.Cancelled)
	assert.Equal(t, 1, waited(t, p.retry(run), "rows").Count)
	assert.EqualValues(t, 1, batches.Load())
}

func TestARunWhoseRecordWasDroppedIsUndoneButNotRetried(t *testing.T) {
	t.Parallel()
	var seen ledger
	read := flow.Func("read", func(*flow.Context) error { return nil }).OnCancel(func(ctx *flow.Context) error {
		_, err := ctx.Data().All()
		seen.note("undone")
		return err
	})
	p := newProject(t, flow.New("f", flow.WaitFile("w", "rates"), read, failsOnce()).Strategy(flow.IgnoreOnError))
	p.config.ErrorLifespan = time.Millisecond
	p.start().drop("rates", "1")
	run := p.begin("f", nil)
	file := p.finish(run, flow.Failed).Files[0]
	p.await()
	assert.ErrorContains(t, p.Retry(p.ctx, run), "the record of its file rates has outlived error_lifespan")

	require.NoError(t, p.config.Store.Remove(p.ctx, file.ID))
	require.NoError(t, p.Cancel(p.ctx, run))
	p.finish(run, flow.Cancelled)
	assert.Equal(t, []string{"undone"}, seen.all())
}

func TestARunInFlightGetsTheFileOfAPatternThatWasEditedAway(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("go", "go"), flow.WaitFile("w", "was_*"))).start()
	run := p.beginWaiting("f", nil, 1)
	p.stop()
	p.config.Flows = []*flow.Node{flow.New("f", flow.WaitEvent("go", "go"), flow.WaitFile("w", "now_*"))}
	p.start().drop("was_1", "1")
	p.await("was_1 unexpected")
	p.send(starter.Event{Name: "go", ID: "go"})
	assert.Equal(t, "was_1", p.finish(run, flow.Success).Files[0].Name)
}

func TestRetryGoesOnWithinTheBatchOfAStreamInACascade(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", flow.WaitAll("all", flow.WaitEvent("a", "a"), streamOf(1, seen.batcher(), failsOnce()))).Strategy(flow.IgnoreOnError)).start()
	p.send(event("a", "a"), row(0))
	run := p.begin("f", nil)
	p.finish(run, flow.Failed)
	p.retry(run)
	assert.Equal(t, []string{"[0]"}, seen.all())
	p.await("a consumed", "0 consumed")
}
