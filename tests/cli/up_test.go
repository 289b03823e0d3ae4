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

func TestUpLetsStagesFinishAndRunTakesOver(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	up := p.With("WHO=up").Up()
	assert.Regexp(t, `^ready project=shop ui=http://127\.0\.0\.1:\d+/\S+ temporal=127\.0\.0\.1:\d+\n$`, up.Stdout())
	run := p.Start("run", "gated", "--id", "r", "--param", "gate=go")
	p.AwaitText("ledger", "r second began")
	up.Deliver(syscall.SIGTERM).Says("Waiting for 1 stage")
	p.Write("go", "")
	up.Expect(0)
	run.Expect(0)
	assert.Equal(t, "r first by up\nr second began\nr second ended\nr third by run\n", p.Read("ledger"))
}

func TestTheGraceEndsByItselfOrWithASecondSignal(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	began := func(times int) {
		testcli.Await(t, "the stage", func() bool { return strings.Count(p.Read("ledger"), "second began") == times })
	}
	up := p.Up("--grace", "100ms")
	assert.Empty(t, p.Run(0, "run", "gated", "--param", "gate=never", "--detach").Stderr())
	began(1)
	up.Deliver(syscall.SIGTERM).Expect(0)

	up = p.Up("--grace", "1h")
	began(2)
	up.Deliver(os.Interrupt).Says("Waiting for 1 stage").Deliver(os.Interrupt).Expect(0)
	assert.NotContains(t, p.Read("ledger"), "undo")
}

func TestUpReloadsAndRepairsWorkWhileTheFileIsInvalid(t *testing.T) {
	t.Parallel()
	p := newProject(t, "name: named\nstore: kept\n"+gated)
	up := p.Up()
	p.Write("sluice.yaml", "name: named\nstore: kept\n"+gated+"  added:\n    stages: [{id: new, run: echo fresh}]\n")
	p.Run(0, "run", "added", "--id", "a")
	up.Says("reloaded the project")
	p.Run(0, "run", "gated", "--id", "g", "--param", "gate=never", "--detach")
	p.AwaitText("ledger", "g second began")

	p.Write("sluice.yaml", "flows: [")
	up.Says("the last good one goes on").Says("\n  " + p.Path("sluice.yaml"))
	p.Run(2, "run", "added")
	p.Run(0, "logs", "a").Says("fresh")
	assert.Equal(t, flow.Cancelled, report(p, 0, "cancel", "g").Status)

	up.Deliver(syscall.SIGTERM).Expect(0)
	assert.Equal(t, flow.Success, report(p, 0, "status", "a").Status)
	p.Run(2, "retry", "g").Says("sluice.yaml:")
}

func TestRunLeavesATaskQueueToItsOwnWorker(t *testing.T) {
	t.Parallel()
	p := newProject(t, strings.Replace(gated, "- id: third\n", "- id: third\n        task_queue: gpu\n", 1))
	p.With("WHO=gpu").Up("--task-queue", "gpu")
	p.Run(0, "run", "gated", "--id", "r")
	assert.Equal(t, "r first by run\nr second began\nr second ended\nr third by gpu\n", p.Read("ledger"))
}

func TestRunNamesATaskQueueThatNobodyServes(t *testing.T) {
	t.Parallel()
	p := newProject(t, "flows: {f: {stages: [{id: a, task_queue: gpu, run: 'true'}]}}")
	p.Up("--task-queue", "default")
	run := p.Start("run", "f").Says("sluice up --task-queue gpu")
	p.Up("--task-queue", "gpu")
	run.Expect(0)
	assert.NotContains(t, p.Run(0, "run", "f").Stderr(), "task queue")
}

// One project's embedded server, with its mutual TLS, is the cluster of another.
func TestOnACluster(t *testing.T) {
	t.Parallel()
	host := newProject(t, "name: host\n"+gated)
	host.Run(0, "env").Says("No server is running")
	cluster := host.Up()
	variables := testcli.Decode[map[string]string](host.Run(0, "env", "--json"))
	var env []string
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	echoed := testcli.Start(t, host.Program("sh", "-c", `eval "$(sluice env)"; printenv TEMPORAL_ADDRESS`)).Expect(0)
	require.Equal(t, variables["TEMPORAL_ADDRESS"]+"\n", echoed.Stdout())

	p := newProject(t, gated).With(env...)
	p.Run(0, "run", "gated", "--id", "alone")
	p.Run(0, "run", "gated", "--id", "later", "--detach").Says("Nothing serves")
	up := p.With("WHO=up").Up()
	assert.NotContains(t, up.Stdout(), "ui=")
	p.AwaitText("ledger", "later third by up")
	p.Run(0, "run", "gated", "--id", "served")
	up.Deliver(syscall.SIGTERM).Expect(0)
	p.Run(0, "run", "gated", "--id", "after")
	for _, line := range []string{"alone third by run", "served first by up", "served third by up", "after first by run"} {
		assert.Contains(t, p.Read("ledger"), line)
	}
	assert.NoDirExists(t, p.Path(".sluice/server"))
	assert.FileExists(t, p.Path(".sluice/.gitignore"))
	assert.Empty(t, listed(host))

	byProfile := newProject(t, gated).With("TEMPORAL_CONFIG_FILE=temporal.toml", "TEMPORAL_PROFILE=work")
	key := variables["TEMPORAL_TLS_CLIENT_KEY_PATH"]
	byProfile.Run(1, "list").Says("profile work")
	byProfile.Write("temporal.toml", "[profile.work]\naddress = '"+variables["TEMPORAL_ADDRESS"]+"'\n[profile.work.tls]\n"+
		"client_cert_path = '"+key+"'\nclient_key_path = '"+key+"'\nserver_ca_cert_path = '"+key+"'\n")
	assert.Equal(t, flow.Success, report(byProfile, 0, "status", "served").Status)

	// A project's own variables do not strand it once that host has gone.
	cluster.Deliver(syscall.SIGTERM).Expect(0)
	host.With(env...).Run(0, "list")
}
