// Importer is a program of another module. It runs a flow on the server in TEMPORAL_ADDRESS.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/worker"
)

func main() {
	ctx := context.Background()
	hello := flow.New("hello", flow.Func("greet", func(ctx *flow.Context) error { return ctx.Set("greeting", "hello") }))
	w, err := worker.New(ctx, worker.Config{Flows: []*flow.Node{hello}})
	if err == nil {
		err = w.Start(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
	report, err := w.Engine().Execute(ctx, "hello", nil, starter.WithID("first"))
	if err := errors.Join(err, w.Stop(ctx)); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %s\n", report.Status, report.Data["greeting"])
}
