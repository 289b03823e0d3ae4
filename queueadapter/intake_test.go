package queueadapter_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
)

func TestDeliverSplitsByCountAndBySize(t *testing.T) {
	var lengths []int
	in := queueadapter.NewIntake(queueadapter.Inbox{}, nil, func(_ context.Context, batch []flow.Delivery) error {
		lengths = append(lengths, len(batch))
		return nil
	}, nil)
	require.NoError(t, in.Deliver(t.Context(), make([]flow.Delivery, 1001)))
	large := make([]flow.Delivery, 8)
	for i := range large {
		large[i].Data = []byte(strings.Repeat("1", flow.MaxEventData))
	}
	require.NoError(t, in.Deliver(t.Context(), large))
	assert.Equal(t, []int{500, 500, 1, 6, 2}, lengths)
}

func TestIgnored(t *testing.T) {
	for _, name := range []string{"", ".hidden", "a.zip.part", "A.TMP", "a.filepart", "a.crdownload"} {
		assert.True(t, queueadapter.Ignored(name), name)
	}
	for _, name := range []string{"a", "part", "a.partial", "a.tmp.csv", "a."} {
		assert.False(t, queueadapter.Ignored(name), name)
	}
}
