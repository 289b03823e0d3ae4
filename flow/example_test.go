package flow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
	"github.com/sluiceflow/sluice/starter"
)

// kit runs a flow with no server, so that the examples can print what it does.
func kit(node *flow.Node) *flowtest.Kit { return flowtest.New(new(testing.T), node) }

func nothing(*flow.Context) error { return nil }

func Example() {
	const batch = flow.Key[string]("batch")

	importRows := func(ctx *flow.Context) error { return batch.Set(ctx, "b-17") }
	deleteRows := func(ctx *flow.Context) error {
		id, err := batch.Get(ctx)
		fmt.Println("deleting", id)
		return err
	}
	notify := func(*flow.Context) error { return errors.New("mail server is down") }

	load := flow.New("load",
		flow.Func("import", importRows).OnCancel(deleteRows),
		flow.Parallel("publish", flow.Func("index", nothing), flow.Func("notify", notify)),
		flow.Func("archive", nothing),
	)

	fmt.Print(kit(load).Run("load", nil))
	// Output:
	// deleting b-17
	// -> Stage: import |> CANCELLED
	// -> Parallel: publish |> CANCELLED
	//   -> Stage: index |> CANCELLATION_IGNORED
	//   -> Stage: notify |> FAILED with [Error]: mail server is down
	// -> Stage: archive |> SKIPPED
}

func ExampleForEach() {
	const shop = flow.Param[string]("shop")

	shops := func(*flow.Context) ([]string, error) { return []string{"north", "harbour"}, nil }
	bill := flow.Func("bill", func(ctx *flow.Context) error {
		name, err := shop.Get(ctx)
		fmt.Println("billing", name)
		return err
	})

	kit(flow.New("billing", flow.ForEach("shops", shops, shop, bill))).Run("billing", nil)
	// Output:
	// billing north
	// billing harbour
}

func ExampleWaitEvent() {
	const (
		order   = flow.Param[string]("order")
		payment = flow.Key[flow.Waited]("payment")
	)

	settle := flow.New("settle",
		flow.WaitEvent("payment", "paid").Key(order.Get).Timeout(48*time.Hour),
		flow.Func("book", func(ctx *flow.Context) error {
			paid, err := payment.Get(ctx)
			if err == nil {
				fmt.Println(paid.Key, string(paid.Data))
			}
			return err
		}),
	)

	kit(settle).
		Send(time.Hour, starter.Event{Name: "paid", Key: "A-7", Data: map[string]int{"cents": 725}}).
		Run("settle", flow.Params{"order": "A-7"})
	// Output: A-7 {"cents":725}
}

func ExampleFormat() {
	report := kit(flow.New("load", flow.Func("import", nothing))).Run("load", nil).Report

	format := flow.Format{Line: "{{.StageID}} is {{.Status}}", StageID: strings.ToUpper}
	if err := format.Write(os.Stdout, report); err != nil {
		fmt.Println(err)
	}
	// Output: IMPORT is SUCCESS
}

func ExampleCompile() {
	_, err := flow.Compile(flow.New("load", flow.Func("import", nothing), flow.Func("import", nothing)))
	fmt.Println(err)
	// Output: load: two stages have the id "import"
}

func ExampleNewContext() {
	const total = flow.Key[int]("total")
	count := flow.Func("count", func(ctx *flow.Context) error { return total.Set(ctx, 3) })

	ctx := flow.NewContext(context.Background(), flow.Info{}, flow.Data{}, flow.Data{})
	err := count.Execute(ctx)
	fmt.Println(string(ctx.Changes().Set["total"]), err)
	// Output: 3 <nil>
}
