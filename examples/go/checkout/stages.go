// Package checkout is the business code of the Go examples: stages that
// reserve, charge for and ship an order, and the flow that joins them.
package checkout

import (
	"fmt"

	"github.com/sluiceflow/sluice/flow"
)

// The parameters and the data of a checkout.
const (
	Items    = flow.Param[[]string]("items")
	Item     = flow.Param[string]("item")
	Cents    = flow.Param[int64]("cents")
	Reserved = flow.Key[int]("reserved")
)

// Reserve holds an order's items. Its stage id, reserve, comes from the type's name.
type Reserve struct{ Books *Books }

// Execute is safe to repeat, because each attempt writes the same entry.
func (r Reserve) Execute(ctx *flow.Context) error {
	items, err := Items.Get(ctx)
	if err != nil {
		return err
	}
	if err := r.Books.Enter(entryKey(ctx), fmt.Sprint("reserved ", items)); err != nil {
		return err
	}
	return Reserved.Set(ctx, len(items))
}

// Cancel is safe after an Execute that was interrupted before it wrote anything.
func (r Reserve) Cancel(ctx *flow.Context) error { return r.Books.Strike(entryKey(ctx)) }

// entryKey is the same for a stage's Execute and its Cancel, and differs from any other stage's.
func entryKey(ctx *flow.Context) string { return ctx.RunID + "/" + ctx.Path }

// CardLimit is the most that a card pays, in cents.
const CardLimit = 100_00

// DeclinedError is the failure of a charge. Its exported fields reach the client.
type DeclinedError struct{ Cents int64 }

func (e *DeclinedError) Error() string { return fmt.Sprintf("card declined for %d cents", e.Cents) }

// Charge takes the payment.
type Charge struct{ Books *Books }

// Execute fails for an amount over [CardLimit].
func (c Charge) Execute(ctx *flow.Context) error {
	cents, err := Cents.Get(ctx)
	if err != nil {
		return err
	}
	if cents > CardLimit {
		return &DeclinedError{Cents: cents}
	}
	return c.Books.Enter(entryKey(ctx), fmt.Sprint("charged ", cents))
}

// Cancel refunds the payment.
func (c Charge) Cancel(ctx *flow.Context) error { return c.Books.Strike(entryKey(ctx)) }

// Ship sends one item.
type Ship struct{ Books *Books }

// Execute ships the item in the parameter [Item].
func (s Ship) Execute(ctx *flow.Context) error {
	item, err := Item.Get(ctx)
	if err != nil {
		return err
	}
	return s.Books.Enter(entryKey(ctx), "shipped "+item)
}

// Cancel calls the parcel back.
func (s Ship) Cancel(ctx *flow.Context) error { return s.Books.Strike(entryKey(ctx)) }
