package embedded_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/embedded"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "sluice")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	server, err := embedded.Open(context.Background(), embedded.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = server.Close() }()

	options := server.ClientOptions()
	options.Logger = slog.Default()
	temporal, err := client.Dial(options)
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()

	fmt.Println(server.Hosting(), options.Namespace)
	// Output: true default
}
