package queues

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
)

// scaled returns a share of a full size. SLUICE_SCALE gives the share in percent.
func scaled(t *testing.T, full int) int {
	percent, err := 5, error(nil)
	if written := os.Getenv("SLUICE_SCALE"); written != "" {
		percent, err = strconv.Atoi(written)
	}
	require.NoError(t, err)
	return full * percent / 100
}

// patiently waits as long as the test may run, and asks seldom enough to slow nothing.
func (p *project) patiently(condition func() bool) {
	for began := time.Now(); !condition(); began = time.Now() {
		require.NoError(p.t, p.ctx.Err())
		time.Sleep(100*time.Millisecond + 3*time.Since(began))
	}
}

// timed logs what something took. The processor time is the whole process's, so it needs the test to run alone.
func (p *project) timed(what string, do func()) {
	processor := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(p.t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	began, used := time.Now(), processor()
	do()
	p.t.Logf("%s: %s, %s of processor time", what, time.Since(began).Round(time.Millisecond), (processor() - used).Round(time.Millisecond))
}

func (p *project) inboxIsEmpty() bool {
	left, err := os.ReadDir(p.inbox)
	require.NoError(p.t, err)
	return len(left) == 0
}

func (p *project) beginMany(from, to int) {
	var starts errgroup.Group
	starts.SetLimit(8)
	for i := from; i < to; i++ {
		starts.Go(func() error {
			_, err := p.worker.Engine().ExecuteAsync(p.ctx, "f", flow.Params{"day": fmt.Sprint("awaited", i)}, starter.WithID(fmt.Sprint("run", i)))
			return err
		})
	}
	require.NoError(p.t, starts.Wait())
	p.patiently(func() bool { return len(p.triggers()) == to })
}

func TestManyUnclaimedFilesAndQuietWaits(t *testing.T) {
	t.Parallel()
	files, runs := scaled(t, 100_000), scaled(t, 5_000)
	p := newProject(t, flow.New("f", fileOfDay("w", "unclaimed_{day}"))).start()
	var cancel context.CancelFunc
	p.ctx, cancel = context.WithTimeout(t.Context(), harness.Patience*time.Duration(1+runs/500))
	defer cancel()

	lengths := func() (all []int64) {
		for i := range runs {
			if described, err := p.Client().DescribeWorkflowExecution(p.ctx, p.WorkflowID(fmt.Sprint("run", i)), ""); !history.IsGone(err) {
				require.NoError(t, err)
				if described.GetPendingWorkflowTask() != nil || len(described.GetPendingActivities()) > 0 {
					return nil
				}
				all = append(all, described.GetWorkflowExecutionInfo().GetHistoryLength())
			}
		}
		return all
	}
	for _, span := range [][2]int{{0, runs / 10}, {runs / 10, runs}} {
		p.timed(fmt.Sprint("start runs up to ", span[1]), func() { p.beginMany(span[0], span[1]) })
		var before []int64
		p.patiently(func() bool { before = lengths(); return before != nil })
		for _, pass := range []string{"first", "second"} {
			p.timed(fmt.Sprint(pass, " sweep of ", span[1], " quiet waits"), func() { assert.Empty(t, p.sweep()) })
		}
		assert.Equal(t, before, lengths())
	}

	batch := files / 100
	for i, span := range [][2]int{{0, batch}, {batch, 2 * batch}, {2 * batch, files - batch}, {files - batch, files}} {
		p.timed(fmt.Sprint("add files ", span, " and end the run that waits for one more"), func() {
			for i := span[0]; i < span[1]; i++ {
				p.drop(fmt.Sprint("unclaimed_", i), fmt.Sprint(i))
			}
			p.patiently(p.inboxIsEmpty)
			last := fmt.Sprint("unclaimed_awaited", runs-1-i)
			p.drop(last, last)
			assert.Equal(t, last, p.finish(fmt.Sprint("run", runs-1-i), flow.Success).Files[0].Name)
		})
		p.rest()
	}
	p.timed("list all files", func() { assert.Len(t, p.records(starter.FileFilter{State: flow.StateWaiting}), files) })
	for _, pass := range []string{"first", "second"} {
		p.timed(pass+" sweep with all files", func() { assert.Empty(t, p.sweep()) })
	}

	p.stop()
	p.start().timed("a new worker gives the last file to a new run", func() {
		last := fmt.Sprint(files - 1)
		assert.Equal(t, "unclaimed_"+last, p.finish(p.begin("f", flow.Params{"day": last}), flow.Success).Files[0].Name)
	})
	t.Logf("the queues' histories: %v", p.histories(p.queueID()))
}

func TestFilesArriveSteadilyWhileTheQueuesContinueAsNew(t *testing.T) {
	t.Parallel()
	const count, each = 5_000, 1_000
	p := newProject(t, flow.New("f", flow.WaitFile("w", "*.csv").Count(each)))
	p.config.HistoryLength = 15
	p.start()
	var runs, want, got []string
	execution := func() string { return p.describe(p.queueID()).GetWorkflowExecutionInfo().GetExecution().GetRunId() }
	for len(want) < count {
		before := execution()
		// Twenty signals are more than one history takes.
		for range 20 {
			for range 25 {
				name := fmt.Sprint(len(want), ".csv")
				want = append(want, name)
				p.drop(name, name)
			}
			harness.Until(t, "the files are taken", p.inboxIsEmpty)
		}
		harness.Until(t, "the queues have continued as new", func() bool { return execution() != before })
		if len(want)%each != 0 {
			runs = append(runs, p.begin("f", nil))
		}
	}
	for _, run := range runs {
		for _, file := range p.finish(run, flow.Success).Files {
			got = append(got, file.Name)
		}
	}
	assert.True(t, slices.Equal(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))), "the runs consumed %d files", len(got))
	assert.Len(t, p.records(starter.FileFilter{State: flow.StateConsumed}), count)
	assert.Len(t, p.states(), count)
	t.Logf("the queues had %d histories", len(p.histories(p.queueID())))

	p.rest()
	harness.Until(t, "only the pages of the present state are left", func() bool {
		pages := 0
		for _, err := range history.List(p.ctx, p.Client(), fmt.Sprintf("WorkflowId STARTS_WITH '%s:' AND ExecutionStatus = 'Running'", p.queueID())) {
			require.NoError(t, err)
			pages++
		}
		return pages <= 3
	})
}

// At full size this passes Temporal's limit on the signals in one history.
func TestEventsAreKeptHoweverManyComeWithNoWorker(t *testing.T) {
	t.Parallel()
	count := scaled(t, 10_100)
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid")))
	p.ctx = t.Context()
	for i := range count {
		p.send(event("paid", fmt.Sprint(i)))
	}
	assert.Equal(t, "0", p.start().finish(p.begin("f", nil), flow.Success).Events[0].ID)
	assert.Len(t, p.records(starter.FileFilter{State: flow.StateWaiting}), count-1)
}

// This test runs alone, since it counts what the whole process allocates, the server included.
func TestALargeFilePassesWithFlatMemory(t *testing.T) {
	size := int64(max(scaled(t, 5<<30), 1<<30))
	p := newProject(t, flow.New("f", flow.Func("read", func(ctx *flow.Context) error {
		file, err := ctx.File()
		if err != nil {
			return err
		}
		content, err := os.Open(file.Path)
		if err != nil {
			return err
		}
		read, err := io.Copy(io.Discard, content)
		return errors.Join(err, content.Close(), ctx.Set("read", read))
	})).OnFile("large")).start()
	hidden := filepath.Join(p.inbox, ".large")
	require.NoError(t, errors.Join(os.WriteFile(hidden, nil, 0o600), os.Truncate(hidden, size)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, os.Rename(hidden, filepath.Join(p.inbox, "large")))
	report := p.finish(p.await("large consumed")[0].Run, flow.Success)
	runtime.ReadMemStats(&after)
	assert.Equal(t, fmt.Sprint(size), string(report.Data["read"]))
	t.Logf("a file of %d MiB took %d MiB of allocations", size>>20, (after.TotalAlloc-before.TotalAlloc)>>20)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/2))
}
