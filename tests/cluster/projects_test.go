//go:build services

package cluster

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/sweep"
)

const tenantProject = `
name: %[1]s
store: %[2]q
inboxes:
  partner: {dir: in, ready: rename}
flows:
  load:
    on: {file: "*.csv"}
    stages:
      - {id: read, run: cat "$SLUICE_FILE"}
  approve:
    stages:
      - {id: approval, wait: {event: approved}}
      - {id: say, run: echo %[1]s}
  %[1]s_nightly:
    on: {schedule: "0 2 29 2 *"}
    stages:
      - {id: rest, run: "true"}
`

func TestTwoProjectsOnOneNamespaceAndOneStore(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	// One name begins with the other, as would fool a comparison of prefixes.
	first := newProject(t, shared, fmt.Sprintf(tenantProject, "north", store))
	second := newProject(t, shared, fmt.Sprintf(tenantProject, "northwest", store))

	first.up("a")
	first.drop("same.csv", "stray.txt")
	firstRuns := first.ended(1)
	await(t, "both files have records", func() bool { return len(first.files()) == 2 })
	await(t, "the schedule is listed", func() bool { return len(schedules(t, "north")) == 1 })
	// The sweep takes a file for lost if it is over a second older than the queues.
	time.Sleep(2 * time.Second)

	second.up("b")
	assert.Empty(t, read[[]sweep.Repair](second, "sweep"))
	assert.Empty(t, second.files())
	assert.Empty(t, second.ended(0))
	for run := range firstRuns {
		_, err := second.try("cancel", run)
		assert.ErrorContains(t, err, "no such run")
	}

	// The same name and bytes are no duplicate in another project.
	second.drop("same.csv")
	assert.Len(t, second.ended(1), 1)
	await(t, "the second project has pruned its file", func() bool {
		return len(read[[]flow.Arrival](second, "files", "prune", "--older-than", time.Now().Add(time.Hour).Format(time.RFC3339))) == 1
	})
	kept := first.files()
	require.Len(t, kept, 2)
	for _, record := range kept {
		assert.FileExists(t, record.Path)
		assert.Contains(t, record.Path, filepath.Join(store, "north", "files"))
	}

	for _, p := range []*project{first, second} {
		p.sluice("run", "approve", "--id", "one-id", "--detach")
		await(t, "the run waits", func() bool { return len(p.triggers()) == 1 })
	}
	second.sluice("send", "approved")
	assert.Equal(t, flow.Success, second.ended(2)["one-id"])
	assert.Contains(t, second.sluice("logs", "one-id"), "northwest")
	assert.Empty(t, first.sluice("logs", "one-id"))
	assert.Equal(t, flow.InProgress, read[flow.Report](first, "status", "one-id").Status)
	assert.Empty(t, first.files("--kind", "event"))

	for _, project := range []names.Project{"north", "northwest"} {
		await(t, "each project has its schedule", func() bool { return len(schedules(t, project)) == 1 })
	}
}
