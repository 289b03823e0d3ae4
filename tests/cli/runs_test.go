package cli_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
)

const outcomes = `
flows:
  good:
    params: {n: 1}
    stages:
      - id: note
        env: {N: "${{ params.n }}"}
        run: |
          echo ran >> count
          printf '{"n": %s}' "$N" > "$SLUICE_OUTPUT"
  kept:
    strategy: ignore_on_error
    stages:
      - {id: book, run: "true", cancel: "true"}
      - {id: pay, run: "echo declined >&2; test -e funds"}
  stuck:
    stages:
      - {id: book, run: "true", cancel: "test -e fixed"}
      - {id: pay, run: "false"}
`

func listed(p *testcli.Project, flags ...string) (ids []string) {
	for _, run := range p.Runs(flags...) {
		ids = append(ids, run.ID)
	}
	return ids
}

func TestExitCodesAndRepairsWithNothingRunning(t *testing.T) {
	t.Parallel()
	p := newProject(t, outcomes)
	p.Run(3, "run", "kept", "--id", "a").Says("declined").Says("sluice retry a")
	p.Run(3, "run", "kept", "--id", "b")
	assert.Equal(t, flow.Cancelled, report(p, 0, "cancel", "b").Status)
	p.Write("funds", "")
	retried := report(p, 0, "retry", "a")
	assert.Equal(t, flow.Success, retried.Status)
	assert.Len(t, retried.Attempts, 1)
	p.Run(1, "cancel", "a").Says("has succeeded")

	p.Run(5, "run", "stuck", "--id", "c").Says("-> Stage: book |> CANCELLATION_FAILED")
	p.Run(5, "retry", "c")
	p.Write("fixed", "")
	assert.Equal(t, flow.Cancelled, report(p, 0, "retry", "c").Status)
	p.Run(4, "retry", "c")
}

func TestReadingRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t, outcomes)
	p.Up()
	for _, line := range []string{"list", "files", "triggers", "sweep", "files prune"} {
		assert.Equal(t, "[]\n", p.Run(0, append(strings.Fields(line), "--json")...).Stdout(), line)
	}

	first := p.Run(0, "run", "good", "--id", "one", "--param", "n=9007199254740993", "--json").Says(`"n": 9007199254740993`)
	fields := testcli.Decode[map[string]any](first)
	for _, field := range []string{"id", "flow", "status", "data", "error", "stages", "files"} {
		assert.NotNil(t, fields[field], field)
	}
	again := p.Run(0, "run", "good", "--id", "one", "--json").Says("exists")
	assert.JSONEq(t, first.Stdout(), again.Stdout())
	assert.Equal(t, "ran\n", p.Read("count"))
	p.Run(1, "run", "kept", "--id", "one").Says("belongs to a run of the flow good")
	p.Run(2, "run", "good", "--id", "a/b").Says("bad id")

	p.Run(1, "status", "none").Says("UNKNOWN")
	for _, command := range []string{"retry", "cancel", "logs"} {
		p.Run(1, command, "none").Says("no such run")
	}

	p.Run(0, "run", "good", "--id", "two")
	p.Run(3, "run", "kept", "--id", "three")
	testcli.Await(t, "the listing", func() bool { return len(listed(p, "--status", "failed")) == 1 })
	assert.Equal(t, []string{"three", "two", "one"}, listed(p, "--since", "1h"))
	assert.Equal(t, []string{"two", "one"}, listed(p, "--flow", "good"))
	assert.Empty(t, listed(p, "--until", "2020-01-01"))
	assert.Equal(t, []string{"one"}, listed(p, "--limit", "2", "--page", "2"))
	p.Run(0, "list", "--limit", "2").Says("--page 2")
	assert.Equal(t, "three\tFAILED\ntwo\tSUCCESS\n:36\n", p.Run(0, "__complete", "retry", "t").Stdout())

	assert.Regexp(t, `^==> pay \(attempt 1\) .*\ndeclined\n$`, p.Run(0, "logs", "three", "pay").Stdout())
	assert.Equal(t, "declined\n", testcli.Decode[[]map[string]any](p.Run(0, "logs", "three", "--json"))[0]["output"])
	p.Run(0, "logs", "three", "book").Says("No output")
	p.Run(1, "logs", "three", "bok").Says("no stage")
}

func TestDetachAndReadersExecuteNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	detached := p.Run(0, "run", "gated", "--detach", "--param", "gate=go").Says("Nothing serves")
	id := strings.TrimSpace(detached.Stdout())
	assert.Equal(t, flow.InProgress, report(p, 0, "status", id).Status)
	status, logs := p.Start("status", id, "--follow"), p.Start("logs", id, "--follow")
	assert.NoFileExists(t, p.Path("ledger"))

	attached := p.Start("run", "gated", "--id", id)
	status.Says("second IN_PROGRESS")
	logs.Says("second began")
	p.Write("go", "")
	attached.Expect(0)
	status.Expect(0).Says("-> Stage: third |> SUCCESS")
	logs.Expect(0).Says("second ended")
}

func TestTwoRunsAtOnceBothFinishWhicheverEndsFirst(t *testing.T) {
	t.Parallel()
	for _, order := range [][2]string{{"host", "guest"}, {"guest", "host"}} {
		t.Run(order[0], func(t *testing.T) {
			t.Parallel()
			p, runs := newProject(t, gated), map[string]*testcli.Process{}
			for _, id := range []string{"host", "guest"} {
				runs[id] = p.Start("run", "gated", "--id", id, "--param", "gate="+id)
				p.AwaitText("ledger", id+" second began")
			}
			for _, id := range order {
				p.Write(id, "")
				runs[id].Says("Status:   SUCCESS")
			}
			for id, run := range runs {
				run.Expect(0)
				assert.Equal(t, 1, strings.Count(p.Read("ledger"), id+" second began"), "a stage was cut off")
			}
		})
	}
}

func TestCtrlCUndoesAndASecondLeavesTheRun(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	once := p.Start("run", "gated", "--id", "once", "--param", "gate=never")
	p.AwaitText("ledger", "once second began")
	once.Deliver(os.Interrupt).Expect(4).Says("Cancelling run once")
	assert.Contains(t, p.Read("ledger"), "once undone")

	twice := p.Start("run", "gated", "--id", "twice", "--param", "gate=never", "--param", "undo_gate=go")
	p.AwaitText("ledger", "twice second began")
	twice.Deliver(os.Interrupt)
	p.AwaitText("ledger", "twice undo began")
	twice.Deliver(os.Interrupt).Expect(1).Says("\n  sluice run gated --id twice\n")
	p.Write("go", "")
	assert.NotContains(t, p.Read("ledger"), "twice undone")
	p.Run(4, "run", "gated", "--id", "twice")
	assert.Equal(t, 1, strings.Count(p.Read("ledger"), "twice undone"))
}

func TestSIGTERMLeavesTheRunToBeResumed(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	run := p.Start("run", "gated", "--id", "r", "--param", "gate=go", "--data-dir", "my state")
	p.AwaitText("ledger", "r second began")
	run.Deliver(syscall.SIGTERM).Expect(1)
	lines := strings.Split(strings.TrimSpace(run.Stderr()), "\n")
	resume := lines[len(lines)-1]
	require.Equal(t, "  sluice run gated --id r --data-dir 'my state'", resume)
	p.Write("go", "")
	testcli.Start(t, p.Program("sh", "-c", resume)).Expect(0)
	assert.Equal(t, "r first by run\nr second began\nr second began\nr second ended\nr third by run\n", p.Read("ledger"))
}

func TestRunLetsAnotherRunsStageFinish(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	p.Run(0, "run", "gated", "--id", "other", "--param", "gate=go-other", "--detach")
	run := p.Start("run", "gated", "--id", "mine", "--param", "gate=go-mine")
	p.AwaitText("ledger", "other second began")
	p.Write("go-mine", "")
	run.Says("Waiting for 1 stage of other runs")
	p.Write("go-other", "")
	run.Expect(0)
	assert.Contains(t, p.Read("ledger"), "other second ended")
}
