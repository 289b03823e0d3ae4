// Package queueadapter connects sources of files and events to the queues. A [Source]
// finds arrivals and hands them to an [Intake]. The sources are in the packages below this one.
package queueadapter

import (
	"context"
	"strings"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// MaxBatch is the most arrivals that a [Sink] gets in one call.
const MaxBatch = 500

// Sink hands arrivals to the queues, and returns nil only once Temporal has them.
// It ignores an id that it has had before. It may be called by several goroutines at once.
type Sink func(ctx context.Context, batch []flow.Delivery) error

// Source is a place that files or events come from. Any number of
// processes can work on one place at once, and any of them can die.
type Source interface {
	// Watch takes arrivals as they come, and returns nil when ctx ends. It outlasts
	// trouble with the place, the store and the sink, and logs each trouble once.
	Watch(ctx context.Context, in Intake) error
	// Scan takes what is ready now and no watcher is about to take. To tell, it may wait
	// a few seconds. It can return both arrivals and an error about others.
	Scan(ctx context.Context, in Intake) (taken []flow.Arrival, err error)
}

// Inbox is a source with its name and settings.
type Inbox struct {
	Name            string
	Source          Source
	Duplicates      flow.Duplicates
	DuplicateWindow time.Duration
}

// Ignored reports whether a name is that of a dot file or an unfinished upload.
func Ignored(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	switch strings.ToLower(name[max(dot, 0):]) {
	case "", ".part", ".filepart", ".tmp", ".crdownload":
		return true
	}
	return name[0] == '.'
}

// Sleep waits for the given time, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

// Arrivals returns the arrivals that the deliveries carry.
func Arrivals(deliveries []flow.Delivery) []flow.Arrival {
	arrivals := make([]flow.Arrival, len(deliveries))
	for i, delivery := range deliveries {
		arrivals[i] = delivery.Arrival
	}
	return arrivals
}

// IDs returns the ids of the deliveries.
func IDs(deliveries []flow.Delivery) []string {
	ids := make([]string, len(deliveries))
	for i, delivery := range deliveries {
		ids[i] = delivery.ID
	}
	return ids
}

// LeftOver is for implementations of Scan. It gives watchers in other processes a head start on
// the items, again for as long as they make headway, and returns those that remain.
func LeftOver[T any](ctx context.Context, headStart time.Duration, items []T, remaining func([]T) ([]T, error)) ([]T, error) {
	for before := -1; len(items) > 0 && len(items) != before; {
		if !Sleep(ctx, headStart) {
			return nil, ctx.Err()
		}
		before = len(items)
		var err error
		if items, err = remaining(items); err != nil {
			return nil, err
		}
	}
	return items, nil
}
