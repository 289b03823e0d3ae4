package services

import (
	"context"
	"sync"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/sdk"
	"go.temporal.io/server/service/worker"
	"go.uber.org/fx"
)

// The worker service runs schedules, batch operations and clean-ups. It starts late unless a
// call needs it, so that a short command does not pay for it.
const workerDelay = time.Second

// startWorkerLater returns the function that stops the worker service, started or not.
func (s *Services) startWorkerLater() (stop func() error) {
	var app *fx.App
	var starting sync.WaitGroup
	stopping := make(chan struct{})
	starting.Go(func() {
		select {
		case <-stopping:
			return
		case <-time.After(workerDelay):
		case <-s.network.gate.schedulesUsed:
		}
		app = s.build(primitives.WorkerService, worker.Module)
		if err := s.run(primitives.WorkerService, app); err != nil {
			s.cfg.Logger.Error("schedules do not run until the next start", "error", err)
		}
	})
	return func() error {
		close(stopping)
		starting.Wait()
		if app == nil || app.Err() != nil {
			return nil
		}
		defer s.clients.close()
		return app.Stop(context.Background())
	}
}

// sdkClients remembers the workers that Temporal makes, because its scanners never stop theirs.
type sdkClients struct {
	sdk.ClientFactory
	mu      sync.Mutex
	workers []sdkworker.Worker
}

func (c *sdkClients) NewWorker(client sdkclient.Client, taskQueue string, options sdkworker.Options) sdkworker.Worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.ClientFactory.NewWorker(client, taskQueue, options)
	c.workers = append(c.workers, w)
	return w
}

func (c *sdkClients) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.workers {
		w.Stop()
	}
	c.GetSystemClient().Close()
}
