package dirinbox

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
)

func BenchmarkIntake(b *testing.B) {
	for range b.N {
		b.StopTimer()
		box := newInbox(b, Config{Ready: ReadyRename})
		for i := range 10_000 {
			require.NoError(b, os.WriteFile(box.path(fmt.Sprint(i)), []byte("small"), 0o644))
		}
		arrived, stop := box.watchCounting()
		b.StartTimer()
		for total := 0; total < 10_000; {
			total += <-arrived
		}
		b.StopTimer()
		stop()
	}
}

func BenchmarkPickup(b *testing.B) {
	box := newInbox(b, Config{Ready: ReadyRename})
	arrived, stop := box.watchCounting()
	defer stop()
	var times []time.Duration
	for range b.N {
		require.NoError(b, os.WriteFile(box.path(".upload"), []byte("small"), 0o644))
		time.Sleep(10 * time.Millisecond)
		start := time.Now()
		require.NoError(b, os.Rename(box.path(".upload"), box.path("a")))
		<-arrived
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
}

func BenchmarkFiveGigabytes(b *testing.B) {
	b.ReportAllocs()
	box := newInbox(b, Config{Ready: ReadyRename})
	arrived, stop := box.watchCounting()
	defer stop()
	for b.Loop() {
		box.send(".big", "")
		require.NoError(b, os.Truncate(box.path(".big"), 5<<30))
		require.NoError(b, os.Rename(box.path(".big"), box.path("big")))
		<-arrived
	}
}

// watchCounting runs a watcher whose sink does nothing but send the length of each batch.
func (b *inbox) watchCounting() (arrived <-chan int, stop func()) {
	counts, done := make(chan int), make(chan error)
	ctx, cancel := context.WithCancel(context.Background())
	in := queueadapter.NewIntake(queueadapter.Inbox{}, b.Store, func(_ context.Context, batch []flow.Delivery) error {
		counts <- len(batch)
		return nil
	}, nil)
	source := b.source()
	go func() { done <- source.Watch(ctx, in) }()
	return counts, func() {
		cancel()
		require.NoError(b.t, <-done)
	}
}
