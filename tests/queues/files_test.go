package queues

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
)

const expected = "ExpectedIncomingData.dat"

func loadFiles(t *testing.T) *project {
	return fromYAML(t, example(t, "files.md", "load_files")).start()
}

func TestAnUnexpectedFileIsInTheGlobalErrorQueue(t *testing.T) {
	t.Parallel()
	p, before := loadFiles(t), time.Now().Truncate(time.Second)
	p.drop("UnexpectedIncomingData.dat", "bytes")
	story, err := p.File(p.ctx, p.await("UnexpectedIncomingData.dat unexpected")[0].ID)
	require.NoError(t, err)
	assert.Empty(t, story.Flow)
	assert.WithinRange(t, story.Added, before, time.Now())
	assert.Equal(t, "bytes", contentOf(t, story.Record))
	assert.Equal(t, &flow.Route{Flow: "load_files", Stage: "load_subprocess/load_task", File: expected}, story.Nearest)
	_, err = p.File(p.ctx, "nothing")
	assert.ErrorIs(t, err, starter.ErrUnknownFile)
}

func TestAnExpectedFileWaitsUntilARunConsumesIt(t *testing.T) {
	t.Parallel()
	p := loadFiles(t)
	p.drop(expected, "bytes")
	record := p.await(expected + " waiting")[0]
	assert.Equal(t, "load_files", record.Flow)

	report := p.finish(p.begin("load_files", nil), flow.Success)
	require.Len(t, report.Files, 1)
	assert.Equal(t, record.ID, report.Files[0].ID)
	assert.Equal(t, "load_subprocess/load_task", report.Files[0].Stage)
	assert.WithinRange(t, report.Files[0].Consumed, report.Started, report.Ended)
	assert.FileExists(t, filepath.Join(p.config.File.Dir, "loaded.dat"))

	p.stop()
	assert.Equal(t, report.ID, p.await(expected + " consumed")[0].Run)
	_, err := p.CancelFile(p.ctx, record.ID)
	assert.ErrorContains(t, err, "run "+report.ID+" has consumed it")
}

func TestACancelledFileGoesToNoLaterRun(t *testing.T) {
	t.Parallel()
	p := loadFiles(t)
	p.drop(expected, "first")
	record, err := p.CancelFile(p.ctx, p.await(expected + " waiting")[0].ID)
	require.NoError(t, err)
	assert.Equal(t, "load_files", record.Flow)

	run := p.beginWaiting("load_files", nil, 1)
	p.drop(expected, "second")
	assert.NotEqual(t, record.ID, p.finish(run, flow.Success).Files[0].ID)
	p.await(expected+" cancelled", expected+" consumed")
}

func TestOneOfCancelAndAConsumerWins(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", fileOfDay("w", "{day}.csv"))).start()
	for round := range 8 {
		day := fmt.Sprint(round)
		p.drop(day+".csv", day)
		harness.Until(t, "the file waits", func() bool { return len(p.states()) > round })
		id := p.records(starter.FileFilter{})[round].ID
		run := p.begin("f", flow.Params{"day": day})
		time.Sleep(time.Duration(round*round) * 2 * time.Millisecond)
		if _, err := p.CancelFile(p.ctx, id); err != nil {
			assert.Equal(t, id, p.finish(run, flow.Success).Files[0].ID)
		} else {
			p.rest(run)
			assert.Equal(t, flow.InProgress, p.status(run))
			assert.Equal(t, day+".csv cancelled", p.states()[round])
		}
	}
}

func TestAFileIsConsumedOnceWhetherItComesBeforeWithOrAfterItsWait(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", flow.WaitFile("w", "rates.csv"), seen.reader())).start()
	p.drop("rates.csv", "before")
	p.await("rates.csv waiting")
	p.finish(p.begin("f", nil), flow.Success)

	run := p.begin("f", nil)
	p.drop("rates.csv", "with")
	p.finish(run, flow.Success)

	run = p.beginWaiting("f", nil, 1)
	p.drop("RATES.CSV", "after")
	p.finish(run, flow.Success)
	assert.Equal(t, []string{"rates.csv=before", "rates.csv=with", "RATES.CSV=after"}, seen.all())
	p.await("rates.csv consumed", "rates.csv consumed", "RATES.CSV consumed")
}

func TestTheLongestWaiterGetsAFile(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitFile("w", "*.csv"))).start()
	first, second := p.beginWaiting("f", nil, 1), p.beginWaiting("f", nil, 1)
	p.drop("a.csv", "a")
	assert.Equal(t, "a.csv", p.finish(first, flow.Success).Files[0].Name)
	p.drop("b.csv", "b")
	assert.Equal(t, "b.csv", p.finish(second, flow.Success).Files[0].Name)
}

func TestADuplicateNamesItsOriginalAfterARestart(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := fromYAML(t, `
inboxes: {bank: {dir: inbox, ready: rename, duplicates: content}}
flows: {pay: {on: {file: "pay_*.csv"}, stages: [{id: read, use: read}]}}`, seen.reader()).start()
	p.drop("pay_01.csv", "100")
	original := p.await("pay_01.csv consumed")[0]
	p.finish(original.Run, flow.Success)
	p.stop()
	p.drop("pay_01_resend.csv", "100")
	duplicate := p.start().await("pay_01.csv consumed", "pay_01_resend.csv duplicate")[1]
	assert.Equal(t, original.ID, duplicate.Original)
	assert.Equal(t, []string{"pay_01.csv=100"}, seen.all())

	requeued, err := p.RequeueFile(p.ctx, duplicate.ID)
	require.NoError(t, err)
	p.finish(requeued.Run, flow.Success)
	assert.Equal(t, []string{"pay_01.csv=100", "pay_01_resend.csv=100"}, seen.all())
}

func failUntil(fixed *atomic.Bool) *flow.Node {
	return flow.Func("flaky", func(*flow.Context) error {
		if fixed.Load() {
			return nil
		}
		return errors.New("broken")
	})
}

func TestRequeueAskedTwiceStartsOneRun(t *testing.T) {
	t.Parallel()
	var seen ledger
	var fixed atomic.Bool
	p := newProject(t, flow.New("f", failUntil(&fixed), seen.reader()).OnFile("batch{n}.csv")).start()
	p.drop("batch7.csv", "rows")
	failed := p.await("batch7.csv failed")[0]
	fixed.Store(true)
	requeue := func() {
		_, err := p.RequeueFile(p.ctx, failed.ID)
		assert.NoError(t, err)
	}
	var both sync.WaitGroup
	both.Go(requeue)
	both.Go(requeue)
	both.Wait()
	run := p.await("batch7.csv consumed")[0].Run
	p.finish(run, flow.Success)
	requeue()
	assert.Equal(t, run, p.await("batch7.csv consumed")[0].Run)
	assert.Equal(t, []string{"batch7.csv=rows"}, seen.all())
	assert.JSONEq(t, `"7"`, string(p.finish(failed.Run, flow.Cancelled).Params["n"]))
	assert.ErrorContains(t, p.Retry(p.ctx, failed.Run), "would be consumed twice")
}

func TestRetryTakesItsFilesBack(t *testing.T) {
	t.Parallel()
	for strategy, status := range map[flow.Strategy]flow.Status{flow.CancelOnError: flow.Cancelled, flow.IgnoreOnError: flow.Failed} {
		t.Run(string(strategy), func(t *testing.T) {
			t.Parallel()
			var fixed atomic.Bool
			p := newProject(t, flow.New("f", flow.WaitAll("all", flow.WaitFile("parts", "part*").Count(2), flow.WaitFor("pause", time.Millisecond)), failUntil(&fixed)).
				OnFile("order").Strategy(strategy)).start()
			for _, name := range []string{"part1", "part2", "order"} {
				p.drop(name, name)
				harness.Until(t, "the file is taken", func() bool { return len(p.records(starter.FileFilter{Name: name})) == 1 })
			}
			run := p.await("part1 failed", "part2 failed", "order failed")[0].Run
			p.finish(run, status)
			p.drop("part3", "part3")
			p.await("part1 failed", "part2 failed", "order failed", "part3 waiting")
			fixed.Store(true)
			require.NoError(t, p.Retry(p.ctx, run))
			assert.Len(t, p.finish(run, flow.Success).Files, 3)
			p.await("part1 consumed", "part2 consumed", "order consumed", "part3 waiting")
		})
	}
}

func TestAnExpiredFileKeepsItsBytesAndCanBeRequeued(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitFile("w", "a.csv")))
	p.config.WaitLifespan = 200 * time.Millisecond
	p.start().drop("a.csv", "bytes")
	record := p.await("a.csv expired")[0]
	assert.Equal(t, "bytes", contentOf(t, record))
	run := p.beginWaiting("f", nil, 1)
	assert.False(t, p.triggers()[0].Fired)
	_, err := p.RequeueFile(p.ctx, record.ID)
	require.NoError(t, err)
	assert.Equal(t, record.ID, p.finish(run, flow.Success).Files[0].ID)
}

func TestPruneDeletesOnlyWhatIsDoneWith(t *testing.T) {
	t.Parallel()
	hold := newBarrier()
	p := newProject(t, flow.New("f", new(ledger).reader()).OnFile("done"), flow.New("g", hold.stage(), flow.WaitFile("w", "waiting")).OnFile("busy")).start()
	rows := []string{"done consumed", "busy consumed", "waiting waiting", "stray unexpected"}
	for i, name := range []string{"done", "busy", "waiting", "stray"} {
		p.drop(name, name)
		p.await(rows[:i+1]...)
	}
	records := p.await(rows...)
	p.finish(records[0].Run, flow.Success)
	prune := func(before time.Time, dryRun bool) (names []string) {
		pruned, err := p.PruneFiles(p.ctx, before, dryRun)
		require.NoError(t, err)
		for _, file := range pruned {
			names = append(names, file.Name)
		}
		return names
	}
	assert.Empty(t, prune(time.Now().Add(-time.Hour), false))
	assert.Equal(t, []string{"done"}, prune(time.Now(), true))
	assert.Equal(t, []string{"done"}, prune(time.Now(), false))
	assert.NoFileExists(t, records[0].Path)

	p.stop()
	p.config.ErrorLifespan = time.Millisecond
	p.start().await(rows[:3]...)
	assert.Empty(t, p.sweep(), "a dropped record is not a lost one")
	assert.FileExists(t, records[3].Path)
	assert.Equal(t, []string{"stray"}, prune(time.Now(), false))
	assert.FileExists(t, records[1].Path)
	assert.FileExists(t, records[2].Path)
}

// goOnWriting does what a writer does that still has a file open after it was moved to the store.
func goOnWriting(t *testing.T, record flow.Record, more string) {
	file, err := os.OpenFile(record.Path, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	_, err = file.WriteString(more)
	require.NoError(t, errors.Join(err, file.Close()))
}

func TestNoRunSucceedsOnPartOfAFile(t *testing.T) {
	t.Parallel()
	var seen ledger
	hold := newBarrier()
	p := newProject(t, flow.New("f", seen.reader(), hold.stage()).OnFile("big.csv")).start()
	p.drop("big.csv", "half")
	hold.await(t)
	record := p.await("big.csv consumed")[0]
	goOnWriting(t, record, " and half")
	hold.open()
	assert.Equal(t, flow.FailureFileChanged, p.finish(record.Run, flow.Cancelled).Failure.Type)
	p.await("big.csv changed")
	assert.ErrorContains(t, p.Retry(p.ctx, record.Run), "sluice files requeue "+record.ID)

	requeued, err := p.RequeueFile(p.ctx, record.ID)
	require.NoError(t, err)
	p.finish(requeued.Run, flow.Success)
	assert.Equal(t, []string{"big.csv=half", "big.csv=half and half"}, seen.all())
	assert.Empty(t, p.sweep())

	goOnWriting(t, record, " and more")
	assert.Len(t, p.sweep(), 1)
	assert.Equal(t, "half and half and more", contentOf(t, p.await("big.csv changed")[0]))
}

func TestFiltersSelectRecords(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitFile("w", "*.csv"))).start()
	p.drop("a.csv", "a")
	p.await("a.csv waiting")
	p.send(event("stray", "e"))
	records := p.await("a.csv waiting", "e unexpected")
	for filter, want := range map[starter.FileFilter][]flow.Record{
		{Kind: flow.FileArrival}: records[:1], {State: flow.StateError}: records[1:], {Reason: flow.ReasonExpired}: {},
		{Flow: "f"}: records[:1], {Name: "A.*"}: records[:1], {Run: "none"}: {},
		{Since: records[1].Added}: records[1:], {Until: records[1].Added}: records[:1],
	} {
		got := p.records(filter)
		if assert.Len(t, got, len(want), "%+v", filter) && len(want) > 0 {
			assert.Equal(t, want[0].ID, got[0].ID)
		}
	}
}
