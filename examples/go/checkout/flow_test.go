package checkout_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/examples/go/checkout"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
)

func TestLostParcelIsRefunded(t *testing.T) {
	books, err := checkout.OpenBooks(t.TempDir())
	require.NoError(t, err)

	run := flowtest.New(t, checkout.NewFlow(books)).
		Fail("parcel-1", errors.New("no courier")).
		Run("checkout", flow.Params{"items": []string{"mug"}, "cents": 725})

	require.Equal(t, flow.Cancelled, run.Status)
	require.Equal(t, []string{"charge", "reserve"}, run.Undone)
	entries, err := books.Entries()
	require.NoError(t, err)
	require.Empty(t, entries)
}
