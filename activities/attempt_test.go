package activities

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows"
)

func TestRecoverHasAStableKeyOfItsOwn(t *testing.T) {
	recoverKey := func(executeKey string, try int) (key string) {
		a := &attempt{
			call: workflows.Call{Method: workflows.MethodExecute}, logger: slog.Default(), unfair: func() error { return nil },
			ctx: flow.NewContext(t.Context(), flow.Info{Key: executeKey, Attempt: try}, flow.Data{}, flow.Data{}),
			code: &flow.Code{
				Execute: func(*flow.Context) error { return errors.New("declined") },
				Recover: func(ctx *flow.Context) error { key = ctx.Key; return nil },
			},
		}
		result, err := a.run()
		require.NoError(t, err)
		require.True(t, result.Recovered)
		assert.Equal(t, executeKey, a.ctx.Key)
		return key
	}
	assert.Regexp(t, "^[0-9a-f]{32}$", recoverKey("a", 1))
	assert.Equal(t, recoverKey("a", 1), recoverKey("a", 2))
	assert.NotEqual(t, recoverKey("a", 1), recoverKey("b", 1))
}
