// Package harness gives the tests of one package a real Temporal server, and each test a project of its own on it.
package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/embedded"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/worker"
)

// Patience is how long a test waits for something that must happen. It is far more than that takes.
const Patience = 3 * time.Minute

var server *embedded.Server

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	if err := serve(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(m *testing.M) error {
	dir, err := os.MkdirTemp("", "sluice-test-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	server, err = embedded.Open(context.Background(), embedded.Config{Dir: dir, SearchAttributes: []string{starter.StatusAttribute}})
	if err != nil {
		return err
	}
	m.Run()
	return server.Close()
}

// Temporal returns the options that connect to the package's server.
func Temporal() client.Options { return server.ClientOptions() }

// Config returns the settings of a new project with its own store, and with the periodic sweep off.
func Config(t *testing.T, flows ...*flow.Node) worker.Config {
	files, err := store.OpenDir(filepath.Join(t.TempDir(), "store"))
	require.NoError(t, err)
	return worker.Config{
		Project: "p" + strings.ToLower(rand.Text()[:10]), Temporal: Temporal(), Store: files, Flows: flows, SweepEvery: -1,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
}

// Start runs a worker until [Stop] or the end of the test.
func Start(t *testing.T, config worker.Config) *worker.Worker {
	t.Helper()
	w, err := worker.New(Context(t), config)
	require.NoError(t, err)
	t.Cleanup(func() { Stop(t, w) })
	require.NoError(t, w.Start(Context(t)))
	return w
}

// Stop stops a worker and cuts off its stages.
func Stop(t *testing.T, w *worker.Worker) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	require.NoError(t, w.Stop(ctx))
}

// Engine serves the flows in a new project and returns its client.
func Engine(t *testing.T, flows ...*flow.Node) *starter.Engine {
	t.Helper()
	return Start(t, Config(t, flows...)).Engine()
}

// Dial returns a client of the project that knows no flows and outlives the project's workers.
func Dial(t *testing.T, config worker.Config) *starter.Engine {
	t.Helper()
	engine, err := starter.Dial(Context(t), starter.Config{Project: config.Project, Temporal: Temporal(), Store: config.Store, Logger: config.Logger})
	require.NoError(t, err)
	t.Cleanup(engine.Close)
	return engine
}

// Context ends with the test, or when its patience runs out.
func Context(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Until waits for condition, which runs on the test's own goroutine.
func Until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !condition(); pause = min(2*pause, 250*time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
		time.Sleep(pause)
	}
}

// Begin starts a run and returns its id.
func Begin(t *testing.T, engine *starter.Engine, name string, params flow.Params) string {
	t.Helper()
	id, err := engine.ExecuteAsync(Context(t), name, params)
	require.NoError(t, err)
	return id
}

// Finish waits for a run to end with the given status.
func Finish(t *testing.T, engine *starter.Engine, id string, status flow.Status) *flow.Report {
	t.Helper()
	report, err := engine.Wait(Context(t), id)
	require.NoError(t, err)
	require.Equal(t, status, report.Status, "%s\n%.2000s", report.Error, report)
	return report
}

// Reach waits until a stage of a run has the given status.
func Reach(t *testing.T, engine *starter.Engine, id, stage string, status flow.Status) (report *flow.Report) {
	t.Helper()
	Until(t, fmt.Sprintf("%s of %s is %s", stage, id, status), func() bool {
		var err error
		report, err = engine.Status(Context(t), id)
		require.NoError(t, err)
		return report.Stage(stage) != nil && report.Stage(stage).Status == status
	})
	return report
}
