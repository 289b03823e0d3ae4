package flow_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

func TestAContextKeepsItsChangesApartFromItsData(t *testing.T) {
	given := flow.Data{"old": []byte(`1`), "kept": []byte(`2`), flow.FileKey: []byte(`{"name":"late.csv"}`)}
	ctx := flow.NewContext(t.Context(), flow.Info{}, flow.Data{}, given)
	big, old := flow.Key[int64]("big"), flow.Key[int]("old")
	require.NoError(t, big.Set(ctx, math.MaxInt64))
	old.Remove(ctx)

	got, err := big.Get(ctx)
	require.NoError(t, err)
	assert.Equal(t, int64(math.MaxInt64), got)
	_, err = old.Get(ctx)
	require.ErrorIs(t, err, flow.ErrNoValue)
	_, err = flow.Key[string]("kept").Get(ctx)
	require.ErrorContains(t, err, `read data "kept"`)
	require.ErrorContains(t, ctx.Set(flow.FileKey, 1), "Sluice's own")

	all, err := ctx.Data().All()
	require.NoError(t, err)
	assert.Equal(t, flow.Data{"big": []byte("9223372036854775807"), "kept": []byte("2")}, all)
	assert.Equal(t, flow.Changes{Set: flow.Data{"big": all["big"]}, Removed: []string{"old"}}, ctx.Changes())
	assert.Len(t, given, 3)
}

func TestTheFileThatStartedARunGoesBeforeOneWaitedFor(t *testing.T) {
	waited := flow.Data{flow.FileKey: []byte(`{"name":"waited.csv"}`)}
	for want, params := range map[string]flow.Data{"waited.csv": {}, "first.csv": {flow.FileKey: []byte(`{"name":"first.csv"}`)}} {
		file, err := flow.NewContext(t.Context(), flow.Info{}, params, waited).File()
		require.NoError(t, err)
		assert.Equal(t, want, file.Name)
	}
}
