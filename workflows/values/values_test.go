package values_test

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

// Each version of the values must stay equal to a plain map, here and after its view has travelled.
func TestValuesBehaveLikeMapsThatNeverChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		versions, models := []values.Values{{}}, []flow.Data{{}}
		layers := map[string]flow.Data{}
		key := rapid.StringMatching(`[a-h]`)
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			from := rapid.IntRange(0, len(versions)-1).Draw(t, "from")
			model, changes := maps.Clone(models[from]), flow.Changes{Set: flow.Data{}, Removed: rapid.SliceOfN(key, 0, 1).Draw(t, "removed")}
			for _, name := range rapid.SliceOfN(key, 0, 3).Draw(t, "set") {
				changes.Set[name] = json.RawMessage(strconv.Quote(strings.Repeat("v", rapid.IntRange(0, 700).Draw(t, "size"))))
			}
			maps.Copy(model, changes.Set)
			for _, name := range changes.Removed {
				delete(model, name)
			}
			versions, models = append(versions, versions[from].With(changes)), append(models, model)
		}
		for i, version := range versions {
			require.Equal(t, models[i], version.Entries())
			require.Equal(t, flow.Changes{Set: models[i]}.Size(), version.Size())

			sent := version.View()
			wire, err := json.Marshal(sent)
			require.NoError(t, err)
			require.Less(t, len(wire), 1_200)
			var received values.View
			require.NoError(t, json.Unmarshal(wire, &received))
			if received.Base != "" {
				if layers[received.Base] == nil {
					layers[received.Base] = sent.Layer.Entries()
				}
				received.Layer = values.NewLayer(received.Base, layers[received.Base])
			}
			all, err := received.Source().All()
			require.NoError(t, err)
			require.Equal(t, models[i], all)
		}
	})
}
