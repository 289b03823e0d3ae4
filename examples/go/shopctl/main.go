// Shopctl is the whole sluice command under another name, with a flow written
// in Go, and Go stages that the flows of its sluice.yaml use.
package main

import (
	"log"
	"os"

	"github.com/sluiceflow/sluice/examples/go/checkout"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter/cli"
)

func main() {
	books, err := checkout.OpenBooks("examples/go/out")
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(cli.Main(cli.Options{
		Name:   "shopctl",
		Flows:  []*flow.Node{checkout.NewFlow(books)},
		Stages: []*flow.Node{flow.From(checkout.Reserve{Books: books}), flow.From(checkout.Charge{Books: books})},
	}))
}
