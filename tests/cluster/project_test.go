//go:build services

package cluster

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/internal/testservice/temporalserver"
	"github.com/sluiceflow/sluice/starter"
)

// project is a project that several workers serve.
type project struct {
	*testcli.Project
	t *testing.T
}

// projectAt passes on the test's own variables, which Go's tools and the bucket need, except those that name a server.
func projectAt(t *testing.T, dir string) *project {
	t.Helper()
	p := &project{Project: testcli.At(t, dir), t: t}
	p.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "TEMPORAL_") || strings.HasPrefix(pair, "OTEL_")
	})
	return p.with("TEMPORAL_CONFIG_FILE=" + os.DevNull)
}

func newProject(t *testing.T, server *temporalserver.Server, file string) *project {
	t.Helper()
	p := projectAt(t, t.TempDir())
	require.NoError(t, os.Mkdir(p.Path("in"), 0o755))
	p.Write("sluice.yaml", file)
	return p.with("TEMPORAL_ADDRESS="+server.Address, "TEMPORAL_NAMESPACE="+namespace, "LEDGER="+p.Path("ledger"))
}

// with returns the project with more variables, which win over its own.
func (p *project) with(env ...string) *project { return &project{Project: p.With(env...), t: p.t} }

// drop renames files into the inbox. Each holds its own name.
func (p *project) drop(names ...string) {
	p.t.Helper()
	for _, name := range names {
		p.Write(name, name+"\n")
		require.NoError(p.t, os.Rename(p.Path(name), p.Path("in", name)))
	}
}

func read[T any](p *project, args ...string) T {
	p.t.Helper()
	return testcli.JSON[T](p.Project, 0, args...)
}

func (p *project) triggers() []starter.Trigger {
	p.t.Helper()
	return read[[]starter.Trigger](p, "triggers")
}

// ended waits until at least count runs are listed and none is live, and returns their statuses by id.
func (p *project) ended(count int, filter ...string) map[string]flow.Status {
	p.t.Helper()
	statuses := map[string]flow.Status{}
	for _, run := range p.AwaitRuns(count, filter...) {
		statuses[run.ID] = run.Status
	}
	return statuses
}

// ledger returns the words of each whole line that stages have appended to $LEDGER.
func (p *project) ledger() (lines [][]string) {
	p.t.Helper()
	for line := range strings.Lines(p.Read("ledger")) {
		if strings.HasSuffix(line, "\n") {
			lines = append(lines, strings.Fields(line))
		}
	}
	return lines
}

// noted returns the rest of each line of the ledger that starts with the given word.
func (p *project) noted(first string) (rests []string) {
	p.t.Helper()
	for _, line := range p.ledger() {
		if line[0] == first {
			rests = append(rests, strings.Join(line[1:], " "))
		}
	}
	return rests
}

// up starts a worker with a data folder of its own, as on a host of its own. Stages find its name in $WORKER.
func (p *project) up(name string) *testcli.Process {
	p.t.Helper()
	return p.worker(name, "up", "--data-dir", p.t.TempDir())
}

func (p *project) worker(name string, args ...string) *testcli.Process {
	p.t.Helper()
	command := p.With("WORKER=" + name).Command(append(args, "--json")...)
	command.WaitDelay = time.Second
	worker := testcli.Start(p.t, command)
	p.t.Cleanup(func() {
		// testcli shows the logs of those that still run.
		if p.t.Failed() && worker.Ended() {
			p.t.Logf("the log of worker %s ends:\n%s", name, tail(worker.Stderr()))
		}
	})
	worker.AwaitReady()
	return worker
}

func dial(t *testing.T, options client.Options) client.Client {
	t.Helper()
	options.Namespace, options.Logger = namespace, slog.New(slog.DiscardHandler)
	temporal, err := client.DialContext(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(temporal.Close)
	return temporal
}
