package queueadapter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/store"
)

const (
	// maxBatchBytes keeps a batch of large events well under Temporal's limit on a payload.
	maxBatchBytes = 400 << 10
	firstRetry    = 50 * time.Millisecond
	lastRetry     = 2 * time.Second
)

// Intake is what a [Source] works with: the store, the way to the queues and the log.
type Intake struct {
	Inbox Inbox
	Store store.Store

	sink Sink
	log  *slog.Logger
	// troubles holds the subjects that have been logged and are not yet well again.
	troubles *sync.Map
}

// NewIntake returns the intake of an inbox. A nil logger means the default one.
func NewIntake(inbox Inbox, files store.Store, sink Sink, log *slog.Logger) Intake {
	if log == nil {
		log = slog.Default()
	}
	return Intake{Inbox: inbox, Store: files, sink: sink, log: log.With("inbox", inbox.Name), troubles: new(sync.Map)}
}

// NewFile returns the delivery of a file that is taken at the given time, with a new id.
// Its Size and Digest are still to be filled in.
func (in Intake) NewFile(originalName string, now time.Time) flow.Delivery {
	return flow.Delivery{
		Arrival: flow.Arrival{
			ID:    store.NewID(now),
			Kind:  flow.FileArrival,
			Name:  store.EscapeName(originalName),
			Added: now.UTC().Truncate(time.Microsecond),
			Inbox: in.Inbox.Name,
		},
		Duplicates:      in.Inbox.Duplicates,
		DuplicateWindow: in.Inbox.DuplicateWindow,
	}
}

// Deliver hands arrivals to the sink, in order. It keeps trying, and fails only when ctx ends.
func (in Intake) Deliver(ctx context.Context, deliveries []flow.Delivery) error {
	for len(deliveries) > 0 {
		count := batchLength(deliveries)
		for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
			err := in.sink(ctx, deliveries[:count:count])
			in.Report(ctx, "hand arrivals to the queues", err)
			if err == nil {
				break
			}
			if !Sleep(ctx, pause) {
				return fmt.Errorf("hand arrivals to the queues: %w", errors.Join(err, ctx.Err()))
			}
		}
		deliveries = deliveries[count:]
	}
	return nil
}

func batchLength(deliveries []flow.Delivery) int {
	size := 0
	for i, d := range deliveries {
		size += len(d.ID) + len(d.Name) + len(d.Key) + len(d.Data) + len(d.Detail)
		if i == MaxBatch || i > 0 && size > maxBatchBytes {
			return i
		}
	}
	return len(deliveries)
}

// Report is told the outcome of each try at a task, such as "list the inbox".
// It logs the first failure, and then the first success.
func (in Intake) Report(ctx context.Context, task string, err error) {
	if err == nil {
		if _, failed := in.troubles.LoadAndDelete(task); failed {
			in.log.InfoContext(ctx, "able to "+task+" again")
		}
	} else if ctx.Err() == nil {
		if _, known := in.troubles.LoadOrStore(task, true); !known {
			in.log.ErrorContext(ctx, "cannot "+task+"; will keep trying", "error", text.Line(text.Cut(err.Error(), flow.MaxErrorMessage)))
		}
	}
}

// Forget drops the failure of a task that will not be tried again.
func (in Intake) Forget(task string) { in.troubles.Delete(task) }
