package crash_test

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/starter"
)

func TestKillOfRunInAStageAndInAnUndo(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, `
flows:
  job:
    stages:
      - {id: a, run: sh note.sh do, cancel: sh note.sh undo}
      - {id: b, run: sh hang.sh do, cancel: sh hang.sh undo}
      - {id: c, run: sh note.sh do, cancel: sh note.sh undo}
      - {id: d, run: exit 1}
`)
	p.Write("note.sh", `echo "$1 $SLUICE_STAGE $SLUICE_ATTEMPT" >>ledger; echo "$SLUICE_KEY" >>"keys-$1-$SLUICE_STAGE"`)
	p.Write("hang.sh", `trap '' TERM HUP
[ "$SLUICE_ATTEMPT" = 1 ] || exec sh note.sh "$1"
exec 4>pipe
sleep 600 &
sh note.sh "$1"
wait`)
	// The pipe stays open for as long as any process of the hanging command lives.
	require.NoError(t, syscall.Mkfifo(p.Path("pipe"), 0o600))
	pipe, err := os.OpenFile(p.Path("pipe"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, pipe.Close()) }()

	for _, method := range []string{"do", "undo"} {
		run := p.Start("run", "job", "--id", "one")
		testcli.Await(t, "the hanging command", func() bool { return p.Read("keys-"+method+"-b") != "" })
		require.True(t, run.Kill())
		require.NoError(t, pipe.SetReadDeadline(time.Now().Add(testcli.Patience)))
		_, err = io.ReadAll(pipe)
		require.NoError(t, err, "a command outlived its worker")
	}
	began := time.Now()
	report := testcli.JSON[*flow.Report](p, 4, "run", "job", "--id", "one")
	t.Logf("the last command finished the run in %s", time.Since(began))

	require.Equal(t, flow.Cancelled, report.Status)
	require.Equal(t, []string{"do a 1", "do b 1", "do b 2", "do c 1", "undo c 1", "undo b 1", "undo b 2", "undo a 1"}, p.Lines("ledger"))
	keys := slices.Concat(p.Lines("keys-do-b"), p.Lines("keys-undo-b"))
	require.Equal(t, []string{keys[0], keys[0], keys[2], keys[2]}, keys)
	require.NotEqual(t, keys[0], keys[2])
}

func TestCancelAfterAKillUndoesTheInlineStagesThatWereNotRecorded(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, `
flows:
  job:
    stages:
      - {id: a, inline: true, run: touch a, cancel: rm a}
      - {id: b, inline: true, run: 'test -e b || { touch b; echo hanging >began; sleep 600; }', cancel: rm b}
      - {id: c, run: touch c}
`)
	run := p.Start("run", "job", "--id", "one")
	p.AwaitLine("began", "hanging")
	require.True(t, run.Kill())
	report := testcli.JSON[*flow.Report](p, 0, "cancel", "one")
	require.Equal(t, flow.Skipped, report.Stage("c").Status)
	for _, name := range []string{"a", "b", "c"} {
		require.NoFileExists(t, p.Path(name))
	}
}

const (
	beforeEdit = `
flows:
  job:
    stages:
      - {id: removed_early, run: echo do removed_early >>ledger, cancel: echo undo removed_early >>ledger}
      - {id: pause, wait: {event: go}}
      - {id: removed, run: echo do removed >>ledger, cancel: echo undo removed >>ledger}
      - id: group
        parallel:
          - {id: old_name, run: echo do old_name >>ledger, cancel: echo undo old_name >>ledger}
      - {id: fixed, run: echo do faulty >>ledger}
      - {id: last, run: exit 1}
`
	afterEdit = `
flows:
  job:
    stages:
      - {id: added, run: echo do added >>ledger}
      - {id: pause, wait: {event: go}}
      - {id: new_name, run: echo do new_name >>ledger}
      - {id: fixed, run: echo do fixed >>ledger}
`
)

func TestEditInFlight(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(p *testcli.Project, up *testcli.Process){
		"while up": func(p *testcli.Project, up *testcli.Process) {
			p.Write("sluice.yaml", afterEdit)
			up.AwaitLog("reloaded the project")
		},
		"after a kill": func(p *testcli.Project, up *testcli.Process) {
			up.Kill()
			p.Write("sluice.yaml", afterEdit)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testcli.New(t, beforeEdit)
			up := p.Up()
			p.Run(0, "run", "job", "--id", "old", "--detach")
			p.AwaitStage("old", "pause", flow.Waiting)
			edit(p, up)

			p.Run(0, "send", "go")
			p.Run(4, "run", "job", "--id", "old")
			p.Run(0, "send", "go")
			p.Run(0, "run", "job", "--id", "new")
			require.Equal(t, []string{
				"do removed_early", "do removed", "do old_name", "do fixed", "undo old_name", "undo removed", "undo removed_early",
				"do added", "do new_name", "do fixed",
			}, p.Lines("ledger"))
		})
	}
}

func TestDeadlinesThatFallWhileDownFireOnce(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, `
flows:
  job:
    stages:
      - {id: first, run: echo do first >>ledger, cancel: echo undo first >>ledger}
      - id: waits
        parallel:
          - id: timed
            stages:
              - {id: timer, wait: {for: 5s}}
              - {id: after, run: echo after the timer >>ledger}
          - {id: late, wait: {file: late.csv, timeout: 5s}}
          - {id: armed, run: echo yes >armed}
    on_cancel: {run: echo alert >>ledger}
`)
	up := p.Up()
	p.Run(0, "run", "job", "--id", "one", "--detach")
	// A parallel group's timers are recorded together with its first calls.
	p.AwaitLine("armed", "yes")
	up.Kill()
	if len(p.Lines("ledger")) > 1 {
		t.Skip("the machine is so slow that a deadline came before the kill")
	}
	time.Sleep(6 * time.Second)

	up = p.Up()
	report := testcli.JSON[*flow.Report](p, 4, "run", "job", "--id", "one")
	require.Contains(t, report.Error, "late.csv")
	up.Kill()
	p.Up()
	p.Run(0, "sweep")
	require.Equal(t, []string{"do first", "after the timer", "undo first", "alert"}, p.Lines("ledger"))
}

func TestStreamThroughAKill(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, `
flows:
  job:
    stages:
      - id: rows
        wait: {stream: row, from: 1, until: "any(data.rows.events, .offset == 6)"}
        stages:
          - id: load
            env: {OFFSETS: "${{ join(map(data.rows.events, string(.offset)), ' ') }}"}
            run: |
              echo "$SLUICE_KEY $OFFSETS" >>ledger
              while [ -e hold ]; do sleep 0.1; done
`)
	send := func(offsets ...int) {
		for _, offset := range offsets {
			p.Run(0, "send", "row", "--offset", fmt.Sprint(offset))
		}
	}
	up := p.Up()
	p.Run(0, "run", "job", "--id", "one", "--detach")
	send(1)
	testcli.Await(t, "the first batch", func() bool {
		return len(p.Lines("ledger")) == 1 && p.Status("one").Stage("rows").Status == flow.Waiting
	})
	p.Write("hold", "")
	send(3, 2)
	testcli.Await(t, "the second batch", func() bool { return len(p.Lines("ledger")) == 2 })
	send(5)
	up.Kill()
	send(2, 6, 4)
	require.NoError(t, os.Remove(p.Path("hold")))
	p.Run(0, "run", "job", "--id", "one")

	batches := p.Lines("ledger")
	require.Equal(t, batches[1], batches[2], "the batch that was cut off comes again, with its key")
	var offsets []string
	for _, batch := range slices.Delete(batches, 1, 2) {
		offsets = append(offsets, strings.Fields(batch)[1:]...)
	}
	require.Equal(t, []string{"1", "2", "3", "4", "5", "6"}, offsets)
}

const loader = `
inboxes:
  in: {dir: in, settle: 100ms}
flows:
  load:
    on: {file: "*.csv"}
    stages:
      - id: slow
        run: |
          echo "$SLUICE_RUN $SLUICE_KEY" >>begun
          while [ -e hold ]; do sleep 0.1; done
          cat "$SLUICE_FILE" >>ledger
`

func requireSuccesses(t *testing.T, count int, runs []starter.Summary) {
	t.Helper()
	require.Len(t, runs, count)
	for _, run := range runs {
		require.Equal(t, flow.Success, run.Status, run.ID)
	}
}

func TestFilesThatCameWhileStopped(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, loader)
	p.Write("in/same.csv", "same\n")
	p.Write("in/corrected.csv", "wrong\n")
	up := p.Up()
	p.AwaitRuns(2)
	up.Stop()

	p.Write("in/same.csv", "same\n")
	p.Write("in/corrected.csv", "right\n")
	p.Write("in/old.csv", "old\n")
	require.NoError(t, os.Chtimes(p.Path("in/old.csv"), time.Time{}, time.Unix(1, 0)))
	up = p.Up()
	p.AwaitRuns(4)
	testcli.Await(t, "the repeat's record", func() bool { return len(p.Files()) == 5 })
	up.Kill()
	p.Up()
	p.Run(0, "sweep")

	requireSuccesses(t, 4, p.Runs())
	require.ElementsMatch(t, []string{"same", "wrong", "right", "old"}, p.Lines("ledger"))
	repeats := testcli.JSON[[]flow.Record](p, 0, "files", "--reason", "duplicate")
	require.Len(t, repeats, 1)
	require.Equal(t, "same.csv", repeats[0].Name)
}

func TestTwoWorkersOnOneInboxGiveOneRun(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, loader)
	p.Write("hold", "")
	host, joiner := p.Up(), p.Up()
	p.Write("in/one.csv", "one\n")
	testcli.Await(t, "the stage", func() bool { return p.Read("begun") != "" })
	host.Kill()
	p.Up()
	joiner.Kill()
	p.Up()
	testcli.Await(t, "the stage's second attempt", func() bool { return len(p.Lines("begun")) > 1 })
	require.NoError(t, os.Remove(p.Path("hold")))

	requireSuccesses(t, 1, p.AwaitRuns(1))
	require.Len(t, slices.Compact(p.Lines("begun")), 1, "one run and one key")
	require.Equal(t, []string{"one"}, p.Lines("ledger"))
	require.Len(t, p.Files(), 1)
}
