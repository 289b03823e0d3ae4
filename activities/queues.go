package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"golang.org/x/sync/errgroup"

	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/queueclient"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const dispatchWidth = 8

// Queues are the activities of the queues' workflow.
type Queues struct {
	Client *queueclient.Client
	// Start starts the run for an arrival, and returns nil also if that run exists.
	Start func(ctx context.Context, start queue.Start) error
}

// Register adds the activities to a Temporal worker.
func (q *Queues) Register(registry worker.ActivityRegistry) {
	registry.RegisterActivityWithOptions(q.dispatch, named(queue.DispatchActivity))
	registry.RegisterActivityWithOptions(q.save, named(queue.SaveActivity))
	registry.RegisterActivityWithOptions(q.Client.LoadPage, named(queue.LoadActivity))
	registry.RegisterActivityWithOptions(q.Client.Release, named(queue.ReleaseActivity))
}

func (q *Queues) dispatch(ctx context.Context, work queue.Dispatch) (started []string, err error) {
	defer beat(ctx)()
	var group errgroup.Group
	group.SetLimit(dispatchWidth)
	for _, offer := range work.Offers {
		group.Go(func() error {
			// A run that is gone is the sweep's to account for.
			if err := q.Client.Offer(ctx, offer); !history.IsGone(err) {
				return err
			}
			return nil
		})
	}
	for _, start := range work.Starts {
		started = append(started, start.Run)
		group.Go(func() error { return q.Start(ctx, start) })
	}
	return started, group.Wait()
}

func (q *Queues) save(ctx context.Context) (queue.Saved, error) {
	defer beat(ctx)()
	info := activity.GetInfo(ctx)
	return q.Client.Save(ctx, info.WorkflowExecution.RunID, info.ActivityID, int(info.Attempt))
}

// beat sends heartbeats until the function that it returns is called.
func beat(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for ticks := time.Tick(2 * time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				activity.RecordHeartbeat(ctx)
			}
		}
	}()
	return stop
}
