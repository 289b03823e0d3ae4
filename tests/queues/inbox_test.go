package queues

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter/dirinbox"
	"github.com/sluiceflow/sluice/tests/harness"
)

// succeedAll waits for the runs of the records.
func (p *project) succeedAll(records []flow.Record) {
	p.t.Helper()
	for _, record := range records {
		p.finish(record.Run, flow.Success)
	}
}

func TestAFileThatGrowsAndStallsRunsOnceWithEveryByte(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file is open for writing")
	}
	const settle = 100 * time.Millisecond
	var seen ledger
	p := newProject(t, flow.New("f", seen.reader()).OnFile("big.csv")).withInbox(dirinbox.Config{Settle: settle}).start()
	file, err := os.Create(filepath.Join(p.inbox, "big.csv"))
	require.NoError(t, err)
	for range 4 {
		_, err := file.WriteString("row;")
		require.NoError(t, err)
		require.NoError(t, os.Chtimes(file.Name(), time.Time{}, time.Now().Truncate(time.Hour).AddDate(0, 0, -1)))
		time.Sleep(5 * settle)
	}
	require.NoError(t, file.Close())
	p.succeedAll(p.await("big.csv consumed"))
	assert.Equal(t, []string{"big.csv=" + strings.Repeat("row;", 4)}, seen.all())
}

func TestAFileThatIsAppendedToWithinTheSettleTimeRunsOnce(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", seen.reader()).OnFile("scan.pdf")).withInbox(dirinbox.Config{Settle: 5 * time.Second}).start()
	p.drop("scan.pdf", "page 1")
	time.Sleep(200 * time.Millisecond)
	goOnWriting(t, flow.Record{Arrival: flow.Arrival{Path: filepath.Join(p.inbox, "scan.pdf")}}, ", page 2")
	p.succeedAll(p.await("scan.pdf consumed"))
	assert.Equal(t, []string{"scan.pdf=page 1, page 2"}, seen.all())
}

func TestFilesThatCameWhileStoppedRunOnceEach(t *testing.T) {
	t.Parallel()
	var seen ledger
	p := newProject(t, flow.New("f", seen.reader()).OnFile("?")).start()
	p.drop("A", "1")
	p.succeedAll(p.await("A consumed"))
	p.stop()
	p.drop("A", "2")
	p.drop("B", "1")
	p.drop("C", "1")
	p.succeedAll(p.start().await("A consumed", "A consumed", "B consumed", "C consumed"))
	assert.ElementsMatch(t, []string{"A=1", "A=2", "B=1", "C=1"}, seen.all())

	p.drop("B", "1")
	p.await("A consumed", "A consumed", "B consumed", "C consumed", "B duplicate")
}

func TestTwoWatchersASlowStageAndARestartMakeOneRun(t *testing.T) {
	t.Parallel()
	var seen ledger
	hold := newBarrier()
	p := newProject(t, flow.New("f", hold.stage(), seen.reader()).OnFile("orders.csv")).start()
	other := harness.Start(t, p.withInbox(dirinbox.Config{Ready: dirinbox.ReadyRename}).config)
	p.drop("orders.csv", "rows")
	hold.await(t)
	p.stop()
	harness.Stop(t, other)
	hold.open()
	p.succeedAll(p.start().await("orders.csv consumed"))
	assert.Empty(t, p.sweep())
	assert.Equal(t, []string{"orders.csv=rows"}, seen.all())
}

func TestOnlyAFinishedFileThatMatchesSatisfiesAWait(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitFile("w", "*.zip"))).start()
	run := p.beginWaiting("f", nil, 1)
	p.drop("a.txt", "text")
	p.drop("a.zip.part", "half")
	p.await("a.txt unexpected")
	p.drop("a.zip", "whole")
	assert.Equal(t, "a.zip", p.finish(run, flow.Success).Files[0].Name)
	p.await("a.txt unexpected", "a.zip consumed")
	assert.FileExists(t, filepath.Join(p.inbox, "a.zip.part"))
}

func TestAMarkerReleasesOnlyItsOwnFile(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{{"a.v1.csv", "a.v2.csv", "a.v1.csv.done"}, {"a.v1.csv.done", "a.v2.csv", "a.v1.csv"}} {
		t.Run(order[0]+" first", func(t *testing.T) {
			t.Parallel()
			var seen ledger
			p := newProject(t, flow.New("f", seen.reader()).OnFile("*.csv")).withInbox(dirinbox.Config{Ready: dirinbox.ReadyMarker, Settle: 50 * time.Millisecond}).start()
			for _, name := range order {
				p.drop(name, name)
			}
			p.succeedAll(p.await("a.v1.csv consumed"))
			assert.Empty(t, p.sweep())
			assert.Equal(t, []string{"a.v1.csv=a.v1.csv"}, seen.all())
			assert.Equal(t, []string{"a.v1.csv consumed"}, p.states())
		})
	}
}

func TestAMissingInboxIsNamedAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	p := fromYAML(t, `
inboxes: {absent: {dir: absent, ready: rename}, present: {dir: inbox, ready: rename}}
flows: {f: {on: {file: "*.csv"}, stages: [{id: s, run: test -s "$SLUICE_FILE"}]}}`).start()
	p.drop("a.csv", "a")
	p.succeedAll(p.await("a.csv consumed"))
	_, err := p.worker.Sweep(p.ctx)
	absent := filepath.Join(p.config.File.Dir, "absent")
	assert.ErrorContains(t, err, absent)

	require.NoError(t, os.Mkdir(absent, 0o700))
	p.inbox = absent
	p.drop("b.csv", "b")
	p.succeedAll(p.await("a.csv consumed", "b.csv consumed"))
}

func TestAFilesBytesNeverEnterTemporal(t *testing.T) {
	t.Parallel()
	const content = "the content of the file"
	p := newProject(t, flow.New("f", new(ledger).reader()).OnFile("a.csv")).start()
	p.drop("a.csv", content)
	records := p.await("a.csv consumed")
	p.succeedAll(records)
	for _, id := range []string{p.queueID(), p.WorkflowID(records[0].Run)} {
		var events strings.Builder
		for _, event := range p.history(id, "") {
			events.WriteString(event.String())
		}
		assert.Contains(t, events.String(), "a.csv")
		assert.NotContains(t, events.String(), content)
	}
}
