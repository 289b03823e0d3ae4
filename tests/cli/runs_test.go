package cli_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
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

func (p *project) listed(args ...string) (ids []string) {
	p.t.Helper()
	for _, run := range decode[[]starter.Summary](p.sluice(0, append([]string{"list", "--json"}, args...)...)) {
		ids = append(ids, run.ID)
	}
	return ids
}

func TestExitCodesAndRepairsWithNothingRunning(t *testing.T) {
	t.Parallel()
	p := newProject(t, outcomes)
	p.sluice(3, "run", "kept", "--id", "a").says("declined").says("sluice retry a")
	p.sluice(3, "run", "kept", "--id", "b")
	assert.Equal(t, flow.Cancelled, p.report(0, "cancel", "b").Status)
	p.write("funds", "")
	retried := p.report(0, "retry", "a")
	assert.Equal(t, flow.Success, retried.Status)
	assert.Len(t, retried.Attempts, 1)
	p.sluice(1, "cancel", "a").says("has succeeded")

	p.sluice(5, "run", "stuck", "--id", "c").says("-> Stage: book |> CANCELLATION_FAILED")
	p.sluice(5, "retry", "c")
	p.write("fixed", "")
	assert.Equal(t, flow.Cancelled, p.report(0, "retry", "c").Status)
	p.sluice(4, "retry", "c")
}

func TestReadingRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t, outcomes)
	p.up()
	for _, line := range []string{"list", "files", "triggers", "sweep", "files prune"} {
		assert.Equal(t, "[]\n", p.sluice(0, append(strings.Fields(line), "--json")...).stdout.String(), line)
	}

	first := p.sluice(0, "run", "good", "--id", "one", "--param", "n=9007199254740993", "--json").says(`"n": 9007199254740993`)
	fields := decode[map[string]any](first)
	for _, field := range []string{"id", "flow", "status", "data", "error", "stages", "files"} {
		assert.NotNil(t, fields[field], field)
	}
	again := p.sluice(0, "run", "good", "--id", "one", "--json").says("exists")
	assert.JSONEq(t, first.stdout.String(), again.stdout.String())
	assert.Equal(t, "ran\n", p.read("count"))
	p.sluice(1, "run", "kept", "--id", "one").says("belongs to a run of the flow good")
	p.sluice(2, "run", "good", "--id", "a/b").says("bad id")

	p.sluice(1, "status", "none").says("UNKNOWN")
	for _, command := range []string{"retry", "cancel", "logs"} {
		p.sluice(1, command, "none").says("no such run")
	}

	p.sluice(0, "run", "good", "--id", "two")
	p.sluice(3, "run", "kept", "--id", "three")
	p.eventually("the listing", func() bool { return len(p.listed("--status", "failed")) == 1 })
	assert.Equal(t, []string{"three", "two", "one"}, p.listed("--since", "1h"))
	assert.Equal(t, []string{"two", "one"}, p.listed("--flow", "good"))
	assert.Empty(t, p.listed("--until", "2020-01-01"))
	assert.Equal(t, []string{"one"}, p.listed("--limit", "2", "--page", "2"))
	p.sluice(0, "list", "--limit", "2").says("--page 2")
	assert.Equal(t, "three\tFAILED\ntwo\tSUCCESS\n:36\n", p.sluice(0, "__complete", "retry", "t").stdout.String())

	assert.Regexp(t, `^==> pay \(attempt 1\) .*\ndeclined\n$`, p.sluice(0, "logs", "three", "pay").stdout.String())
	assert.Equal(t, "declined\n", decode[[]map[string]any](p.sluice(0, "logs", "three", "--json"))[0]["output"])
	p.sluice(0, "logs", "three", "book").says("No output")
	p.sluice(1, "logs", "three", "bok").says("no stage")
}

func TestDetachAndReadersExecuteNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	detached := p.sluice(0, "run", "gated", "--detach", "--param", "gate=go").says("Nothing serves")
	id := strings.TrimSpace(detached.stdout.String())
	assert.Equal(t, flow.InProgress, p.report(0, "status", id).Status)
	status, logs := p.start("status", id, "--follow"), p.start("logs", id, "--follow")
	assert.NoFileExists(t, p.path("ledger"))

	attached := p.start("run", "gated", "--id", id)
	status.says("second IN_PROGRESS")
	logs.says("second began")
	p.write("go", "")
	attached.exits(0)
	status.exits(0).says("-> Stage: third |> SUCCESS")
	logs.exits(0).says("second ended")
}

func TestTwoRunsAtOnceBothFinishWhicheverEndsFirst(t *testing.T) {
	t.Parallel()
	for _, order := range [][2]string{{"host", "guest"}, {"guest", "host"}} {
		t.Run(order[0], func(t *testing.T) {
			t.Parallel()
			p, runs := newProject(t, gated), map[string]*process{}
			for _, id := range []string{"host", "guest"} {
				runs[id] = p.start("run", "gated", "--id", id, "--param", "gate="+id)
				p.awaitText("ledger", id+" second began")
			}
			for _, id := range order {
				p.write(id, "")
				runs[id].says("Status:   SUCCESS")
			}
			for id, run := range runs {
				run.exits(0)
				assert.Equal(t, 1, strings.Count(p.read("ledger"), id+" second began"), "a stage was cut off")
			}
		})
	}
}

func TestCtrlCUndoesAndASecondLeavesTheRun(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	once := p.start("run", "gated", "--id", "once", "--param", "gate=never")
	p.awaitText("ledger", "once second began")
	once.signal(os.Interrupt).exits(4).says("Cancelling run once")
	assert.Contains(t, p.read("ledger"), "once undone")

	twice := p.start("run", "gated", "--id", "twice", "--param", "gate=never", "--param", "undo_gate=go")
	p.awaitText("ledger", "twice second began")
	twice.signal(os.Interrupt)
	p.awaitText("ledger", "twice undo began")
	twice.signal(os.Interrupt).exits(1).says("\n  sluice run gated --id twice\n")
	p.write("go", "")
	assert.NotContains(t, p.read("ledger"), "twice undone")
	p.sluice(4, "run", "gated", "--id", "twice")
	assert.Equal(t, 1, strings.Count(p.read("ledger"), "twice undone"))
}

func TestSIGTERMLeavesTheRunToBeResumed(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	run := p.start("run", "gated", "--id", "r", "--param", "gate=go", "--data-dir", "my state")
	p.awaitText("ledger", "r second began")
	run.signal(syscall.SIGTERM).exits(1)
	lines := strings.Split(strings.TrimSpace(run.stderr.String()), "\n")
	resume := lines[len(lines)-1]
	require.Equal(t, "  sluice run gated --id r --data-dir 'my state'", resume)
	p.write("go", "")
	p.prepare("sh", "-c", resume).start().exits(0)
	assert.Equal(t, "r first by run\nr second began\nr second began\nr second ended\nr third by run\n", p.read("ledger"))
}

func TestRunLetsAnotherRunsStageFinish(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	p.sluice(0, "run", "gated", "--id", "other", "--param", "gate=go-other", "--detach")
	run := p.start("run", "gated", "--id", "mine", "--param", "gate=go-mine")
	p.awaitText("ledger", "other second began")
	p.write("go-mine", "")
	run.says("Waiting for 1 stage of other runs")
	p.write("go-other", "")
	run.exits(0)
	assert.Contains(t, p.read("ledger"), "other second ended")
}
