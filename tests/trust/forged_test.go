package trust_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const (
	reader = `
name: trust
inboxes:
  in: {dir: in, ready: rename}
flows:
  read:
    on: {file: "*.csv"}
    stages:
      - {id: by_variable, run: 'cat "$SLUICE_FILE" >>ledger'}
  read_path:
    stages:
      - {id: by_expression, run: [sh, -c, 'cat "$0" >>ledger', "${{ file.path }}"]}
`
	foreign = `
name: other
flows:
  read:
    stages: [{id: foreign, run: touch ran}]
`
)

func TestForgedInputRunsNothingForeignAndReadsNothingOutside(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, reader)
	p.Write("outside.csv", "outside\n")
	p.Write("in/real.csv", "real\n")

	// Another project shares the store, and a version of it also lies outside.
	p.Write("other.yaml", foreign)
	other, err := flowfile.Load(p.Path("other.yaml"))
	require.NoError(t, err)
	p.Write("planted.json", asJSON(t, other.Sources))
	p.Up()
	p.Run(0, "-f", "other.yaml", "run", "read")
	require.NoError(t, os.Remove(p.Path("ran")))
	p.AwaitRuns(1)

	genuine, id := p.Files()[0], store.NewID(time.Now())
	escape := strings.Repeat("../", 40) + p.Path("outside.csv")
	stage := func(id, ref string) *flow.Shape {
		return &flow.Shape{ID: "read", Kind: flow.KindFlow, Children: []*flow.Shape{
			{ID: id, Ref: ref, Kind: flow.KindStage, Config: json.RawMessage(`{"run": "touch ran"}`)},
		}}
	}
	ofVersion := func(version string) workflows.Input {
		return workflows.Input{Definition: workflows.Definition{Shape: stage("foreign", ""), Version: version}}
	}
	withFile := func(file flow.Arrival) flow.Data { return flow.Data{flow.FileKey: json.RawMessage(asJSON(t, file))} }
	forgeries := map[string]workflows.Input{
		"command-as-id":    {Definition: workflows.Definition{Shape: stage("touch ran", "")}},
		"command-as-ref":   {Definition: workflows.Definition{Shape: stage("by_variable", "touch ran")}},
		"foreign-version":  ofVersion(other.Version),
		"version-by-path":  ofVersion(fmt.Sprintf("../%x/%s", sha256.Sum256([]byte("other")), other.Version)),
		"version-outside":  ofVersion(filepath.Join(filepath.Dir(escape), "planted")),
		"name-outside":     {Arrival: &flow.Arrival{Kind: flow.FileArrival, ID: genuine.ID, Name: escape}},
		"id-outside":       {Arrival: &flow.Arrival{Kind: flow.FileArrival, ID: filepath.Dir(escape), Name: "outside.csv"}},
		"path-outside":     {Arrival: &flow.Arrival{Kind: flow.FileArrival, ID: id, Name: "outside.csv", Path: p.Path("outside.csv")}},
		"file-as-param":    {Params: withFile(flow.Arrival{Kind: flow.FileArrival, ID: genuine.ID + "x", Name: "x.csv", Path: p.Path("outside.csv")})},
		"event-as-file":    {Params: withFile(flow.Arrival{Kind: flow.EventArrival, Path: p.Path("outside.csv")})},
		"stand-in-outside": {Params: withFile(flow.Arrival{Kind: flow.FileArrival, Path: workflows.FileStandIn(genuine.ID, escape)})},
	}
	const project = names.Project("trust")
	temporal := p.Client()
	for name, input := range forgeries {
		for _, flowName := range []string{"read", "read_path"} {
			input.Project = project
			_, err := temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{
				ID: project.WorkflowID(flowName + "-" + name), TaskQueue: project.TaskQueue(""),
			}, flowName, input)
			require.NoError(t, err)
		}
	}
	delivery := &flow.Delivery{Arrival: flow.Arrival{Kind: flow.FileArrival, ID: id, Name: "sent.csv", Path: p.Path("outside.csv"), Added: time.Now()}}
	require.NoError(t, temporal.SignalWorkflow(t.Context(), project.QueueID(), "", queue.PostSignal, []queue.Message{{Arrive: delivery}}))

	for _, run := range p.AwaitRuns(2 + 2*len(forgeries)) {
		require.Equal(t, run.ID == genuine.Run, run.Status == flow.Success, "%s is %s", run.ID, run.Status)
	}
	require.Equal(t, []string{"real"}, p.Lines("ledger"))
	require.NoFileExists(t, p.Path("ran"))
	require.Contains(t, p.Status("read-foreign-version").Error, "not registered")

	p.Run(0, "sweep")
	p.Run(0, "files", "prune", "--older-than", "0s")
	require.FileExists(t, p.Path("outside.csv"))
}
