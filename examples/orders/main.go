// Orders starts the example from the repository's root: it puts the sample files
// into the inbox, and then does what "sluice up -f examples/orders/sluice.yaml" does.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/sluiceflow/sluice/starter/cli"
)

const folder = "examples/orders/"

func main() {
	if err := sendSamples(); err != nil {
		fmt.Fprintln(os.Stderr, "send the samples:", err)
		os.Exit(1)
	}
	args := append([]string{"up", "-f", folder + "sluice.yaml"}, os.Args[1:]...)
	os.Exit(cli.Run(context.Background(), cli.Options{}, args, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

func sendSamples() error {
	if _, err := os.Stat(folder + "samples"); err != nil {
		return fmt.Errorf("%w; run this from the repository's root", err)
	}
	if _, err := os.Stat(folder + "out"); err == nil {
		fmt.Fprintf(os.Stderr, "The samples are sent only once. To start afresh: rm -r %sout %s.sluice\n", folder, folder)
		return nil
	}
	// An earlier start can have ended before it took them.
	if err := os.CopyFS(folder+"inbox", os.DirFS(folder+"samples")); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
