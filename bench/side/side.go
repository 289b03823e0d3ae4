// Package side holds the contenders that run on Temporal: Sluice, and the same work written by hand.
// Each keeps its data in the current folder.
package side

import (
	"context"
	"fmt"
	"log/slog"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/sluiceflow/sluice/bench/contender"
	"github.com/sluiceflow/sluice/embedded"
	"github.com/sluiceflow/sluice/starter"
)

// The code that a side runs.
const (
	Sluice = "sluice"
	ByHand = "by-hand"
)

// The servers that a side hosts in its own process.
const (
	Embedded = "embedded"
	Stock    = "stock"
)

// Serve answers tasks with the given code. Server is one of the above, or the address of one that runs.
// Nothing is shut down afterwards, since the data is thrown away.
func Serve(code, server string) error {
	options, err := connect(server)
	if err != nil {
		return fmt.Errorf("start the %s server: %w", server, err)
	}
	if code == Sluice {
		return contender.Serve((&sluice{temporal: options}).round)
	}
	options.Logger = sdkLogger()
	hand, err := startByHand(options)
	if err != nil {
		return err
	}
	return contender.Serve(hand.round)
}

func connect(server string) (client.Options, error) {
	switch server {
	case Stock:
		return startStock()
	case Embedded:
		host, err := embedded.Open(context.Background(), embedded.Config{Dir: ".sluice", SearchAttributes: []string{starter.StatusAttribute}})
		if err != nil {
			return client.Options{}, err
		}
		return host.ClientOptions(), nil
	}
	return client.Options{HostPort: server}, nil
}

// sdkLogger replaces the SDK's own, which would print a line for each activity.
func sdkLogger() log.Logger { return log.NewStructuredLogger(slog.Default()) }
