// Service runs a flow of Go stages in an fx application, on an embedded server.
// It places two orders, of which the second is declined and undone. Run it from the repository's root.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"go.uber.org/fx"

	"github.com/sluiceflow/sluice/embedded"
	"github.com/sluiceflow/sluice/examples/go/checkout"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/worker"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var engine *starter.Engine
	app := fx.New(
		fx.NopLogger,
		fx.Provide(func() (*checkout.Books, error) { return checkout.OpenBooks("examples/go/out") }),
		fx.Provide(embeddedServer),
		worker.Module,
		worker.ProvideFlow(checkout.NewFlow),
		fx.Populate(&engine),
	)
	if err := app.Start(ctx); err != nil {
		return err
	}
	return errors.Join(order(ctx, engine, 21_75), order(ctx, engine, 450_00), app.Stop(ctx))
}

// embeddedServer is all that ties the service to the embedded server. Without it the worker dials TEMPORAL_ADDRESS.
func embeddedServer(lifecycle fx.Lifecycle) (worker.Config, error) {
	server, err := embedded.Open(context.Background(), embedded.Config{Dir: "examples/go/.sluice"})
	if err != nil {
		return worker.Config{}, err
	}
	lifecycle.Append(fx.StopHook(server.Close))
	return worker.Config{Project: "service", Temporal: server.ClientOptions()}, nil
}

func order(ctx context.Context, engine *starter.Engine, cents int64) error {
	report, err := engine.Execute(ctx, "checkout", flow.Params{"items": []string{"mug", "beans"}, "cents": cents})
	var declined *checkout.DeclinedError
	if errors.Is(err, flow.ErrCancelled) && errors.As(err, &declined) {
		fmt.Println("undone, because", declined.Cents, "cents is too much")
	} else if err != nil {
		return err
	}
	fmt.Print(report)
	return nil
}
