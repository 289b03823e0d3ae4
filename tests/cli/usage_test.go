package cli_test

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/internal/testcli"
)

func TestBadUsageExitsTwoAndStartsNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	for line, message := range map[string]string{
		"stauts x":                            "status",
		"run":                                 "an argument is missing",
		"run gated extra":                     `unexpected argument "extra"`,
		"run gatde":                           `did you mean "gated"`,
		"run gated --nope":                    "unknown flag",
		"run gated --param gate":              "NAME=VALUE",
		"run gated --param gaet=1":            `did you mean "gate"`,
		"run gated --id=":                     "--id is empty",
		"list --status done":                  "IN_PROGRESS",
		"list --since yesterday":              "such as 90m",
		"list --page 0":                       "counts from 1",
		"list --flow a'b":                     "bad id",
		"files --state lost":                  "waiting, consumed, error",
		"files --name {":                      "--name",
		"files shwo":                          "unexpected argument",
		"send paid --data {":                  "not JSON",
		"send paid --data @missing.json":      "missing.json",
		"send paid --offset -1":               "negative",
		"send paid --offset 0x10":             "whole number",
		"graph":                               "name a flow",
		"graph gated --format png":            "mermaid, svg",
		"up --grace soon":                     "bad duration",
		"up --metrics nine":                   "HOST:PORT",
		"up --traces 127.0.0.1:1":             "not a URL",
		"up --task-queue a:b":                 "bad id",
		"status x -f elsewhere/missing.yaml":  "missing.yaml",
		"validate --file elsewhere/other.yml": "other.yml",
	} {
		result := p.Run(2, strings.Fields(line)...)
		assert.Contains(t, result.Stderr(), message, line)
		assert.Empty(t, result.Stdout(), line)
	}
	assert.NoDirExists(t, p.Path(".sluice"))
}

func TestAnInvalidProjectIsReportedWithItsPlace(t *testing.T) {
	t.Parallel()
	p := newProject(t, "flows:\n  a:\n    stages:\n      - {id: one, run: 'true', cancle: 'true'}\n")
	for _, line := range []string{"validate", "run a", "up", "list", "sweep", "graph a"} {
		p.Run(2, strings.Fields(line)...).Says("sluice.yaml:4:32").Says(`did you mean "cancel"`)
	}
	verdict := testcli.Decode[struct {
		Valid    bool
		Problems []flowfile.Problem
	}](p.Run(2, "validate", "--json"))
	assert.False(t, verdict.Valid)
	require.Len(t, verdict.Problems, 1)
	assert.Equal(t, 4, verdict.Problems[0].Line)
	assert.NoDirExists(t, p.Path(".sluice"))
}

func TestInitWritesAProjectThatRunsAndIsUndone(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.Run(2, "list").Says("sluice init")
	p.Run(0, "init")
	assert.JSONEq(t, `{"valid": true, "flows": ["hello", "count_lines"], "problems": []}`, p.Run(0, "validate", "--json").Stdout())
	assert.Contains(t, p.Read("sluice.yaml"), "$schema=sluice.schema.json")
	assert.JSONEq(t, p.Run(0, "schema").Stdout(), p.Read("sluice.schema.json"))

	p.Run(0, "run", "hello", "--id", "good", "--param", "name=a, $(b)").Says("-> Stage: publish |> SUCCESS")
	assert.Equal(t, "Hello, a, $(b)!\n", p.Read("out/good.txt"))
	p.Run(4, "run", "hello", "--id", "bad", "--param", "fail=true").Says("-> Stage: publish |> CANCELLED").Says("failing, as asked")
	assert.NoFileExists(t, p.Path("out/bad.txt"))

	assert.Contains(t, p.Run(0, "graph", "hello").Stdout(), "publish")
	var picture struct{ XMLName xml.Name }
	require.NoError(t, xml.Unmarshal([]byte(p.Run(0, "graph", "--run", "bad", "--format", "svg").Stdout()), &picture))
	assert.Equal(t, "svg", picture.XMLName.Local)

	p.Write("sluice.yaml", "mine")
	p.Run(1, "init").Says("exists")
	assert.Equal(t, "mine", p.Read("sluice.yaml"))
}

func TestTheDataFolderIsPrivateAndOutlivesARename(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	require.NoError(t, os.Mkdir(p.Path(".sluice"), 0o755))
	p.Run(0, "run", "gated", "--id", "kept")
	info, err := os.Stat(p.Path(".sluice"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	assert.Equal(t, "*\n", p.Read(".sluice/.gitignore"))

	require.NoError(t, os.Rename(p.Dir, p.Dir+"-restored"))
	p.Dir += "-restored"
	assert.Equal(t, flow.Success, report(p, 0, "status", "kept").Status)

	elsewhere := newProject(t, "")
	elsewhere.Run(0, "logs", "kept", "-f", p.Path("sluice.yaml")).Says("kept second ended")
	assert.Equal(t, flow.Unknown, report(elsewhere, 1, "status", "kept", "-f", p.Dir, "--data-dir", "other").Status)
	assert.DirExists(t, elsewhere.Path("other/store"))
}

func TestVersionAndCompletionNeedNoProject(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	version := testcli.Decode[map[string]string](p.Run(0, "version", "--json"))["version"]
	require.NotEmpty(t, version)
	p.Run(0, "version").Says("sluice " + version)
	p.Run(0, "completion", "bash").Says("__complete")

	p.Write("sluice.yaml", gated)
	assert.Equal(t, "gated\n:4\n", p.Run(0, "__complete", "run", "g").Stdout())
	assert.Equal(t, "undo_gate=\n:6\n", p.Run(0, "__complete", "run", "gated", "--param", "u").Stdout())
	assert.Equal(t, ":4\n", p.Run(0, "__complete", "status", "").Stdout())
	assert.NoDirExists(t, p.Path(".sluice"))
}
