// Command dbos is the DBOS Transact side of the benchmark. It is a module of its own because
// DBOS needs a newer SQLite driver than the one that Sluice is built with.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite"

	"github.com/sluiceflow/sluice/bench/contender"
)

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	// With no Conductor key and no enterprise feature, DBOS opens no connection. Its own logger would write to stdout.
	app, err := dbos.NewContext(context.Background(), dbos.Config{AppName: "bench", DatabaseURL: "sqlite:dbos.db", Logger: slog.Default()})
	if err != nil {
		return err
	}
	var calls contender.Calls
	step := func(context.Context) (struct{}, error) {
		calls.Executes.Add(1)
		return struct{}{}, nil
	}
	chain := func(ctx dbos.Context, steps int) (done int, err error) {
		for ; done < steps; done++ {
			if _, err := dbos.RunAsStep(ctx, step); err != nil {
				return done, err
			}
		}
		return done, nil
	}
	dbos.RegisterWorkflow(app, chain)
	if err := dbos.Launch(app); err != nil {
		return err
	}
	return contender.Serve(func(_ context.Context, task contender.Task) (contender.Result, error) {
		return contender.Load(task, &calls, func() error {
			handle, err := dbos.RunWorkflow(app, chain, task.Size)
			if err != nil {
				return err
			}
			done, err := handle.GetResult()
			if err == nil && done != task.Size {
				err = fmt.Errorf("verify the workflow: %d steps, want %d", done, task.Size)
			}
			return err
		})
	})
}
