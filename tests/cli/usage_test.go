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
		result := p.sluice(2, strings.Fields(line)...)
		assert.Contains(t, result.stderr.String(), message, line)
		assert.Empty(t, result.stdout.String(), line)
	}
	assert.NoDirExists(t, p.path(".sluice"))
}

func TestAnInvalidProjectIsReportedWithItsPlace(t *testing.T) {
	t.Parallel()
	p := newProject(t, "flows:\n  a:\n    stages:\n      - {id: one, run: 'true', cancle: 'true'}\n")
	for _, line := range []string{"validate", "run a", "up", "list", "sweep", "graph a"} {
		p.sluice(2, strings.Fields(line)...).says("sluice.yaml:4:32").says(`did you mean "cancel"`)
	}
	verdict := decode[struct {
		Valid    bool
		Problems []flowfile.Problem
	}](p.sluice(2, "validate", "--json"))
	assert.False(t, verdict.Valid)
	require.Len(t, verdict.Problems, 1)
	assert.Equal(t, 4, verdict.Problems[0].Line)
	assert.NoDirExists(t, p.path(".sluice"))
}

func TestInitWritesAProjectThatRunsAndIsUndone(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.sluice(2, "list").says("sluice init")
	p.sluice(0, "init")
	assert.JSONEq(t, `{"valid": true, "flows": ["hello", "count_lines"], "problems": []}`, p.sluice(0, "validate", "--json").stdout.String())
	assert.Contains(t, p.read("sluice.yaml"), "$schema=sluice.schema.json")
	assert.JSONEq(t, p.sluice(0, "schema").stdout.String(), p.read("sluice.schema.json"))

	p.sluice(0, "run", "hello", "--id", "good", "--param", "name=a, $(b)").says("-> Stage: publish |> SUCCESS")
	assert.Equal(t, "Hello, a, $(b)!\n", p.read("out/good.txt"))
	p.sluice(4, "run", "hello", "--id", "bad", "--param", "fail=true").says("-> Stage: publish |> CANCELLED").says("failing, as asked")
	assert.NoFileExists(t, p.path("out/bad.txt"))

	assert.Contains(t, p.sluice(0, "graph", "hello").stdout.String(), "publish")
	var picture struct{ XMLName xml.Name }
	require.NoError(t, xml.Unmarshal([]byte(p.sluice(0, "graph", "--run", "bad", "--format", "svg").stdout.String()), &picture))
	assert.Equal(t, "svg", picture.XMLName.Local)

	p.write("sluice.yaml", "mine")
	p.sluice(1, "init").says("exists")
	assert.Equal(t, "mine", p.read("sluice.yaml"))
}

func TestTheDataFolderIsPrivateAndOutlivesARename(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	require.NoError(t, os.Mkdir(p.path(".sluice"), 0o755))
	p.sluice(0, "run", "gated", "--id", "kept")
	info, err := os.Stat(p.path(".sluice"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	assert.Equal(t, "*\n", p.read(".sluice/.gitignore"))

	require.NoError(t, os.Rename(p.dir, p.dir+"-restored"))
	p.dir += "-restored"
	assert.Equal(t, flow.Success, p.report(0, "status", "kept").Status)

	elsewhere := newProject(t, "")
	elsewhere.sluice(0, "logs", "kept", "-f", p.path("sluice.yaml")).says("kept second ended")
	assert.Equal(t, flow.Unknown, elsewhere.report(1, "status", "kept", "-f", p.dir, "--data-dir", "other").Status)
	assert.DirExists(t, elsewhere.path("other/store"))
}

func TestVersionAndCompletionNeedNoProject(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	version := decode[map[string]string](p.sluice(0, "version", "--json"))["version"]
	require.NotEmpty(t, version)
	p.sluice(0, "version").says("sluice " + version)
	p.sluice(0, "completion", "bash").says("__complete")

	p.write("sluice.yaml", gated)
	assert.Equal(t, "gated\n:4\n", p.sluice(0, "__complete", "run", "g").stdout.String())
	assert.Equal(t, "undo_gate=\n:6\n", p.sluice(0, "__complete", "run", "gated", "--param", "u").stdout.String())
	assert.Equal(t, ":4\n", p.sluice(0, "__complete", "status", "").stdout.String())
	assert.NoDirExists(t, p.path(".sluice"))
}
