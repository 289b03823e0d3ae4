package checkout

import (
	"fmt"

	"github.com/sluiceflow/sluice/flow"
)

// NewFlow returns the flow checkout, which ships each item as a parcel of its own.
func NewFlow(books *Books) *flow.Node {
	ship := flow.From(Ship{books}).Retry(flow.Retry{Attempts: 3})

	planParcels := func(ctx *flow.Context) (*flow.Node, error) {
		items, err := Items.Get(ctx)
		var parcels []flow.Stage
		for i, item := range items {
			parcels = append(parcels, ship.As(fmt.Sprint("parcel-", i+1)).With(flow.Params{"item": item}))
		}
		return flow.Parallel("parcels", parcels...), err
	}

	return flow.New("checkout",
		Reserve{books},
		Charge{books},
		flow.Dynamic("deliver", planParcels, ship),
	).With(flow.Params{"items": []string{"mug"}, "cents": 725})
}
