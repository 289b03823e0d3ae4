package cli_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

func TestUpLetsStagesFinishAndRunTakesOver(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	up := p.with("WHO=up").up()
	assert.Regexp(t, `^ready project=shop ui=http://127\.0\.0\.1:\d+/\S+ temporal=127\.0\.0\.1:\d+\n$`, up.stdout.String())
	run := p.start("run", "gated", "--id", "r", "--param", "gate=go")
	p.awaitText("ledger", "r second began")
	up.signal(syscall.SIGTERM).says("Waiting for 1 stage")
	p.write("go", "")
	up.exits(0)
	run.exits(0)
	assert.Equal(t, "r first by up\nr second began\nr second ended\nr third by run\n", p.read("ledger"))
}

func TestTheGraceEndsByItselfOrWithASecondSignal(t *testing.T) {
	t.Parallel()
	p := newProject(t, gated)
	began := func(times int) {
		p.eventually("the stage", func() bool { return strings.Count(p.read("ledger"), "second began") == times })
	}
	up := p.up("--grace", "100ms")
	assert.Empty(t, p.sluice(0, "run", "gated", "--param", "gate=never", "--detach").stderr.String())
	began(1)
	up.signal(syscall.SIGTERM).exits(0)

	up = p.up("--grace", "1h")
	began(2)
	up.signal(os.Interrupt).says("Waiting for 1 stage").signal(os.Interrupt).exits(0)
	assert.NotContains(t, p.read("ledger"), "undo")
}

func TestUpReloadsAndRepairsWorkWhileTheFileIsInvalid(t *testing.T) {
	t.Parallel()
	p := newProject(t, "name: named\nstore: kept\n"+gated)
	up := p.up()
	p.write("sluice.yaml", "name: named\nstore: kept\n"+gated+"  added:\n    stages: [{id: new, run: echo fresh}]\n")
	p.sluice(0, "run", "added", "--id", "a")
	up.says("reloaded the project")
	p.sluice(0, "run", "gated", "--id", "g", "--param", "gate=never", "--detach")
	p.awaitText("ledger", "g second began")

	p.write("sluice.yaml", "flows: [")
	up.says("the last good one goes on").says("\n  " + p.path("sluice.yaml"))
	p.sluice(2, "run", "added")
	p.sluice(0, "logs", "a").says("fresh")
	assert.Equal(t, flow.Cancelled, p.report(0, "cancel", "g").Status)

	up.signal(syscall.SIGTERM).exits(0)
	assert.Equal(t, flow.Success, p.report(0, "status", "a").Status)
	p.sluice(2, "retry", "g").says("sluice.yaml:")
}

func TestRunLeavesATaskQueueToItsOwnWorker(t *testing.T) {
	t.Parallel()
	p := newProject(t, strings.Replace(gated, "- id: third\n", "- id: third\n        task_queue: gpu\n", 1))
	p.with("WHO=gpu").up("--task-queue", "gpu")
	p.sluice(0, "run", "gated", "--id", "r")
	assert.Equal(t, "r first by run\nr second began\nr second ended\nr third by gpu\n", p.read("ledger"))
}

// One project's embedded server, with its mutual TLS, is the cluster of another.
func TestOnACluster(t *testing.T) {
	t.Parallel()
	host := newProject(t, "name: host\n"+gated)
	host.sluice(0, "env").says("No server is running")
	cluster := host.up()
	variables := decode[map[string]string](host.sluice(0, "env", "--json"))
	var env []string
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	echoed := host.prepare("sh", "-c", `eval "$(sluice env)"; printenv TEMPORAL_ADDRESS`).start().exits(0)
	require.Equal(t, variables["TEMPORAL_ADDRESS"]+"\n", echoed.stdout.String())

	p := newProject(t, gated).with(env...)
	p.sluice(0, "run", "gated", "--id", "alone")
	p.sluice(0, "run", "gated", "--id", "later", "--detach").says("Nothing serves")
	up := p.with("WHO=up").up()
	assert.NotContains(t, up.stdout.String(), "ui=")
	p.awaitText("ledger", "later third by up")
	p.sluice(0, "run", "gated", "--id", "served")
	up.signal(syscall.SIGTERM).exits(0)
	p.sluice(0, "run", "gated", "--id", "after")
	for _, line := range []string{"alone third by run", "served first by up", "served third by up", "after first by run"} {
		assert.Contains(t, p.read("ledger"), line)
	}
	assert.NoDirExists(t, p.path(".sluice/server"))
	assert.FileExists(t, p.path(".sluice/.gitignore"))
	assert.Empty(t, host.listed())

	byProfile := newProject(t, gated).with("TEMPORAL_CONFIG_FILE=temporal.toml", "TEMPORAL_PROFILE=work")
	key := variables["TEMPORAL_TLS_CLIENT_KEY_PATH"]
	byProfile.sluice(1, "list").says("profile work")
	byProfile.write("temporal.toml", "[profile.work]\naddress = '"+variables["TEMPORAL_ADDRESS"]+"'\n[profile.work.tls]\n"+
		"client_cert_path = '"+key+"'\nclient_key_path = '"+key+"'\nserver_ca_cert_path = '"+key+"'\n")
	assert.Equal(t, flow.Success, byProfile.report(0, "status", "served").Status)

	// A project's own variables do not strand it once that host has gone.
	cluster.signal(syscall.SIGTERM).exits(0)
	host.with(env...).sluice(0, "list")
}
