//go:build services

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/internal/testcli"
)

// schedules lists the ids of a project's schedules.
func schedules(t *testing.T, project names.Project) (ids []string) {
	listed, err := dial(t, client.Options{HostPort: shared.Address}).ScheduleClient().List(t.Context(), client.ScheduleListOptions{})
	require.NoError(t, err)
	for listed.HasNext() {
		entry, err := listed.Next()
		require.NoError(t, err)
		if strings.HasPrefix(entry.ID, project.ScheduleID("")) {
			ids = append(ids, entry.ID)
		}
	}
	return ids
}

func TestScheduleOutlivesTheWorkerThatMadeIt(t *testing.T) {
	t.Parallel()
	p := newProject(t, shared, `
name: clock
flows:
  tick:
    on: {schedule: "@every 2s"}
    stages:
      - {id: note, run: 'echo "tick $SLUICE_RUN" >> "$LEDGER"'}
`)
	first := p.up("a")
	p.up("b")
	p.up("c")
	testcli.Await(t, "two ticks", func() bool { return len(p.noted("tick")) >= 2 })
	first.Deliver(syscall.SIGTERM).Expect(0)
	before := len(p.noted("tick"))
	testcli.Await(t, "three more ticks", func() bool { return len(p.noted("tick")) >= before+3 })

	// A scheduled run's id ends in the time for which it was scheduled.
	ticks := slices.Sorted(slices.Values(p.noted("tick")))
	for i, tick := range ticks {
		due, err := time.Parse(time.RFC3339, strings.TrimPrefix(tick, "tick-"))
		require.NoError(t, err)
		assert.Zero(t, due.Unix()%2, tick)
		assert.True(t, i == 0 || tick != ticks[i-1], "%s ran twice", tick)
	}
	testcli.Await(t, "the schedule to be listed", func() bool { return len(schedules(t, "clock")) > 0 })
	assert.Len(t, schedules(t, "clock"), 1)
}

func TestEveryWorkerSweeps(t *testing.T) {
	t.Parallel()
	p := newProject(t, shared, `
name: swept
store: store
sweep: {every: 1s}
inboxes:
  partner: {dir: in, ready: rename}
flows:
  pay:
    on: {file: "{name}.txt"}
    stages:
      - id: paid
        wait: {event: paid, key: "${{ params.name }}", stuck_after: 1s, check: test -e paid}
      - {id: ship, run: 'echo "ship $SLUICE_RUN" >> "$LEDGER"'}
`)
	first := p.up("a")
	p.up("b")
	p.up("c")
	p.drop("lost-signal.txt", "terminated.txt")
	testcli.Await(t, "both runs to wait", func() bool { return len(p.triggers()) == 2 })
	first.Kill()

	terminated := p.Files("--name", "terminated.txt")[0].Run
	temporal := dial(t, client.Options{HostPort: shared.Address})
	require.NoError(t, temporal.TerminateWorkflow(t.Context(), names.Project("swept").WorkflowID(terminated), "", "by an operator"))
	testcli.Await(t, "the terminated run's file to be accounted for", func() bool { return len(p.Files("--reason", "abandoned")) == 1 })

	p.Write("paid", "")
	stuck := p.Files("--name", "lost-signal.txt")[0].Run
	assert.Equal(t, flow.Success, p.ended(2)[stuck])
	assert.Equal(t, []string{stuck}, p.noted("ship"))
	testcli.Await(t, "the last trigger to go", func() bool { return len(p.triggers()) == 0 })
}

func TestABurstOfFilesSpreadsOverTheWorkers(t *testing.T) {
	t.Parallel()
	p := newProject(t, shared, `
name: burst
store: store
inboxes:
  partner: {dir: in, settle: 1s}
flows:
  load:
    on: {file: "*.csv"}
    stages:
      - {id: note, run: 'echo "$WORKER" >> "$LEDGER"'}
`)
	workers := []string{"a", "b", "c"}
	for _, name := range workers {
		p.up(name)
	}
	const count = 90
	for i := range count {
		p.drop(fmt.Sprint(i, ".csv"))
	}
	testcli.Await(t, "every file to be loaded", func() bool { return len(p.ledger()) >= count })
	for _, name := range workers {
		t.Logf("worker %s got %d", name, len(p.noted(name)))
		assert.NotEmpty(t, p.noted(name), "worker %s got none", name)
	}
}
