package engine

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
	"github.com/sluiceflow/sluice/worker"
)

func TestARunningStageLeavesTimeForTheApplicationsOtherStopHooks(t *testing.T) {
	t.Parallel()
	var j journal
	var engine *starter.Engine
	closed := false
	app := fx.New(fx.NopLogger, worker.Module, fx.Populate(&engine), fx.Provide(func(lifecycle fx.Lifecycle) worker.Config {
		lifecycle.Append(fx.StopHook(func() { closed = true }))
		return harness.Config(t, flow.New("f", j.stage("a", j.hang)))
	}))
	require.NoError(t, app.Start(harness.Context(t)))
	harness.Begin(t, engine, "f", nil)
	harness.Until(t, "a runs", func() bool { return j.has("a") })

	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	defer cancel()
	require.NoError(t, app.Stop(ctx))
	require.True(t, j.has("stopped a"))
	require.True(t, closed)
}
