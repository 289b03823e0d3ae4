package activities_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		"link": func(path string) error {
			info, err := os.Stat(path)
			assert.EqualValues(t, 1, info.Sys().(*syscall.Stat_t).Nlink)
			return cmp.Or(err, os.Link(path, filepath.Join(t.TempDir(), "kept")))
		},
		"litter":   func(path string) error { return os.Mkdir(path+".d", 0o700) },
		"truncate": func(path string) error { return os.Truncate(path, 1) },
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

func TestItemsOfALongListOfFilesShareAllButTheirOwn(t *testing.T) {
	const count, item = 20, flow.Param[flow.Arrival]("item")
	list := func(ctx *flow.Context) ([]flow.Arrival, error) {
		parts, err := flow.Key[flow.Waited]("parts").Get(ctx)
		return parts.Files, err
	}
	for name, c := range map[string]struct {
		target func(own flow.Arrival, all []flow.Arrival) string
		want   flow.Status
	}{
		"writes to its own":  {func(own flow.Arrival, _ []flow.Arrival) string { return own.Path }, flow.Success},
		"writes to the list": {func(_ flow.Arrival, all []flow.Arrival) string { return all[count-1].Path }, flow.Cancelled},
	} {
		t.Run(name, func(t *testing.T) {
			var together sync.WaitGroup
			var paths sync.Map
			together.Add(count)
			work := flow.Func("work", func(ctx *flow.Context) error {
				own, err := item.Get(ctx)
				all, listErr := list(ctx)
				for _, file := range all {
					paths.Store(file.Path, true)
				}
				together.Done()
				together.Wait()
				return cmp.Or(err, listErr, os.Truncate(c.target(own, all), 1))
			})
			kit := flowtest.New(t, flow.New("f", flow.WaitFile("parts", "*.csv").Count(count), flow.ForEach("each", list, item, work).Limit(count)))
			for i := range count {
				kit.DeliverFile(0, fmt.Sprint(i, ".csv"), "original")
			}
			result := kit.Run("f", nil)
			require.Equal(t, c.want, result.Status, result.Error)
			if c.want != flow.Success {
				assert.Contains(t, result.Error, "shared a copy of 19.csv, and one of them changed or moved it")
			}
			copies := 0
			for range paths.Range {
				copies++
			}
			assert.Equal(t, 2*count, copies, "one that is shared and one that is private, of each file")
		})
	}
}
