package flowfile_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func loadIn(dir, content string, goStages ...*flow.Node) (*flowfile.Project, error) {
	return flowfile.LoadSources(dir, []flowfile.Source{{Path: "sluice.yaml", Content: []byte(content)}}, goStages...)
}

func load(t *testing.T, content string, goStages ...*flow.Node) *flowfile.Project {
	t.Helper()
	project, err := loadIn(t.TempDir(), content, goStages...)
	require.NoError(t, err)
	return project
}

func problems(t *testing.T, content string) flowfile.Problems {
	t.Helper()
	_, err := loadIn("/project", content)
	var found flowfile.Problems
	require.ErrorAs(t, err, &found)
	return found
}

// oneStage is a project whose flow f has one stage, on line 4.
func oneStage(stage string) string { return "flows:\n  f:\n    stages:\n      - " + stage + "\n" }

func shapeOf(t *testing.T, project *flowfile.Project, name string) *flow.Shape {
	t.Helper()
	shape, err := project.Catalog.Shape(name)
	require.NoError(t, err)
	return shape
}

// newContext takes the parameters and the data as JSON. Its log is a *bytes.Buffer.
func newContext(t *testing.T, params, data string) *flow.Context {
	t.Helper()
	var p, d flow.Data
	require.NoError(t, json.Unmarshal([]byte(params), &p))
	require.NoError(t, json.Unmarshal([]byte(data), &d))
	started := time.Date(2027, 3, 27, 23, 30, 0, 0, time.UTC)
	return flow.NewContext(t.Context(), flow.Info{RunID: "r1", Flow: "f", Stage: "s", Attempt: 1, Key: "k1", Started: started, Log: &bytes.Buffer{}}, p, d)
}

func logOf(ctx *flow.Context) string { return ctx.Log.(*bytes.Buffer).String() }

func asJSON(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func compute(t *testing.T, project *flowfile.Project, ref, name string, ctx *flow.Context) string {
	t.Helper()
	require.NotNil(t, project.Catalog.Code(ref), ref)
	require.Contains(t, project.Catalog.Code(ref).Funcs, name)
	value, err := project.Catalog.Code(ref).Funcs[name](ctx)
	require.NoError(t, err)
	return asJSON(t, value)
}
