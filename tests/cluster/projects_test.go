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
	"github.com/sluiceflow/sluice/internal/testcli"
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
	testcli.Await(t, "both files to have records", func() bool { return len(first.Files()) == 2 })
	testcli.Await(t, "the schedule to be listed", func() bool { return len(schedules(t, "north")) == 1 })
	// The sweep takes a file for lost if it is over a second older than the queues.
	time.Sleep(2 * time.Second)

	second.up("b")
	assert.Empty(t, read[[]sweep.Repair](second, "sweep"))
	assert.Empty(t, second.Files())
	assert.Empty(t, second.ended(0))
	for run := range firstRuns {
		assert.Contains(t, second.Run(1, "cancel", run).Stderr(), "no such run")
	}

	// The same name and bytes are no duplicate in another project.
	second.drop("same.csv")
	assert.Len(t, second.ended(1), 1)
	testcli.Await(t, "the second project to prune its file", func() bool {
		return len(read[[]flow.Arrival](second, "files", "prune", "--older-than", time.Now().Add(time.Hour).Format(time.RFC3339))) == 1
	})
	kept := first.Files()
	require.Len(t, kept, 2)
	for _, record := range kept {
		assert.FileExists(t, record.Path)
		assert.Contains(t, record.Path, filepath.Join(store, "north", "files"))
	}

	for _, p := range []*project{first, second} {
		p.Run(0, "run", "approve", "--id", "one-id", "--detach")
		testcli.Await(t, "the run to wait", func() bool { return len(p.triggers()) == 1 })
	}
	second.Run(0, "send", "approved")
	assert.Equal(t, flow.Success, second.ended(2)["one-id"])
	assert.Contains(t, second.Run(0, "logs", "one-id").Stdout(), "northwest")
	assert.Empty(t, first.Run(0, "logs", "one-id").Stdout())
	assert.Equal(t, flow.InProgress, read[flow.Report](first, "status", "one-id").Status)
	assert.Empty(t, first.Files("--kind", "event"))

	for _, project := range []names.Project{"north", "northwest"} {
		testcli.Await(t, "each project to have its schedule", func() bool { return len(schedules(t, project)) == 1 })
	}
}
