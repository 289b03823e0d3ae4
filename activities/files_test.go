package activities_test

import (
	"cmp"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
)

func TestWhateverAStageDoesToItsFileTheNextSeesItWhole(t *testing.T) {
	const source = flow.Key[string]("source")
	stages := []flow.Stage{flow.Func("pass on", func(ctx *flow.Context) error {
		file, err := ctx.File()
		if err != nil {
			return err
		}
		return source.Set(ctx, file.Path)
	})}
	for id, abuse := range map[string]func(path string) error{
		"read":      func(string) error { return nil },
		"remove":    os.Remove,
		"overwrite": func(path string) error { return os.WriteFile(path, []byte("ORIGINAL"), 0o600) },
		"truncate":  func(path string) error { return os.Truncate(path, 1) },
	} {
		stage := flow.Func(id, func(ctx *flow.Context) error {
			path, err := source.Get(ctx)
			content, readErr := os.ReadFile(path)
			assert.Equal(t, "original", string(content), "in %s", ctx.Stage)
			return cmp.Or(err, readErr, abuse(path))
		})
		stages = append(stages, stage, stage.As(id+" again"))
	}
	result := flowtest.New(t, flow.New("f", stages...).OnFile("*.csv")).DeliverFile(0, `a "b".csv`, "original").Run("f", nil)
	assert.Equal(t, flow.Success, result.Status, result.Error)
}
