// Package adaptertest is the test suite that every [queueadapter.Source] passes.
package adaptertest

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
)

// Place is an empty inbox for one test.
type Place struct {
	// Source returns a new source on the place, as another process would make it.
	Source func() queueadapter.Source
	// Send puts a finished file, or an event, there. The content is JSON.
	Send func(name, content string)
	// Left returns how many arrivals the place still holds for Sluice.
	Left func() int
	// Break puts the place out of reach, and returns how to mend it.
	Break func() (mend func())
	// Store, if set, is used instead of a local one.
	Store store.Store
}

type fixture struct {
	Place
	*Queue
	t    *testing.T
	sent map[string]string
}

// Run runs the suite. Its tests run one after another, each on a new place.
func Run(t *testing.T, newPlace func(*testing.T) Place) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"takes arrivals from before and after its start", takesArrivals},
		{"takes a backlog in order", takesBacklog},
		{"several watchers take each arrival once", sharesWork},
		{"a sink that is down only delays", outlastsSink},
		{"an arrival keeps its id when its watcher stops", keepsID},
		{"a place that is down only delays", outlastsPlace},
		{"scans take each arrival once when nobody watches", scans},
		{"a scan leaves a watcher's work alone", scanYields},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := &fixture{Place: newPlace(t), Queue: NewQueue(t), t: t, sent: map[string]string{}}
			if f.Place.Store != nil {
				f.Queue.Store = f.Place.Store
			}
			test.run(f)
		})
	}
}

func (f *fixture) send(count int) {
	for range count {
		name, content := fmt.Sprintf("item%05d", len(f.sent)), fmt.Sprintf(`{"n":%d}`, len(f.sent))
		f.sent[name] = content
		f.Send(name, content)
	}
}

// settle waits until the place is empty, stops the watchers, and checks that each arrival came whole, once.
func (f *fixture) settle(stops ...func()) []flow.Delivery {
	f.t.Helper()
	f.Await(len(f.sent))
	f.Until("an empty place", func() bool { return f.Left() == 0 })
	for _, stop := range stops {
		stop()
	}
	deliveries := f.Accepted()
	got, ids := map[string]string{}, map[string]bool{}
	for _, d := range deliveries {
		got[d.Name], ids[d.ID] = f.Content(d.Arrival), true
		f.check(d, got[d.Name])
	}
	require.Equal(f.t, f.sent, got)
	require.Len(f.t, ids, len(f.sent))
	require.Len(f.t, deliveries, len(f.sent))
	for file, err := range f.Queue.Store.Files(f.t.Context()) {
		require.NoError(f.t, err)
		require.True(f.t, ids[file.ID], "the store holds %s, which was never delivered", file.Name)
	}
	return deliveries
}

func (f *fixture) check(d flow.Delivery, content string) {
	require.Equal(f.t, "test", d.Inbox)
	require.Empty(f.t, d.Reason)
	require.Empty(f.t, d.Path)
	require.False(f.t, d.Added.IsZero())
	if d.Kind == flow.EventArrival {
		require.NoError(f.t, d.CheckEvent())
		return
	}
	require.Equal(f.t, flow.FileArrival, d.Kind)
	require.EqualValues(f.t, len(content), d.Size)
	require.Equal(f.t, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), d.Digest)
	require.Equal(f.t, flow.DuplicatesContent, d.Duplicates)
	require.Equal(f.t, time.Minute, d.DuplicateWindow)
	changed, err := f.Queue.Store.Changed(f.t.Context(), d.Arrival)
	require.NoError(f.t, err)
	require.False(f.t, changed)
}

func takesArrivals(f *fixture) {
	f.send(2)
	stop := f.Watch(f.Source())
	f.Await(2)
	f.send(2)
	f.settle(stop)
	assert.Empty(f.t, f.Log())
}

func takesBacklog(f *fixture) {
	f.send(queueadapter.MaxBatch + 20)
	deliveries := f.settle(f.Watch(f.Source()))
	assert.True(f.t, slices.IsSortedFunc(deliveries, func(a, b flow.Delivery) int { return strings.Compare(a.Name, b.Name) }))
}

func sharesWork(f *fixture) {
	f.send(60)
	stops := []func(){f.Watch(f.Source()), f.Watch(f.Source()), f.Watch(f.Source())}
	f.send(60)
	f.settle(stops...)
	assert.Empty(f.t, f.Log())
}

func outlastsSink(f *fixture) {
	f.SetDown(true)
	f.send(1)
	stop := f.Watch(f.Source())
	f.Until("three tries", func() bool { return len(f.Refused()) >= 3 })
	unconfirmed, err := queueadapter.Unconfirmed(f.t.Context(), f.Queue.Store)
	require.NoError(f.t, err)
	assert.Empty(f.t, unconfirmed, "a live watcher is still delivering it")
	f.send(3)
	f.SetDown(false)
	f.settle(stop)
	assert.Equal(f.t, 1, strings.Count(f.Log(), "the queue is down"), f.Log())
}

func keepsID(f *fixture) {
	f.SetDown(true)
	f.send(1)
	stop := f.Watch(f.Source())
	f.Until("a try", func() bool { return len(f.Refused()) > 0 })
	stop()
	f.SetDown(false)
	f.Until("the sweep to find it", func() bool {
		f.Recover(f.Source())
		return len(f.Accepted()) > 0
	})
	f.Recover(f.Source())
	assert.Equal(f.t, f.Refused()[0].ID, f.settle()[0].ID)
}

func outlastsPlace(f *fixture) {
	stop := f.Watch(f.Source())
	f.send(1)
	f.settle()
	mend := f.Break()
	f.AwaitLog("level=ERROR")
	_, err := f.Source().Scan(f.t.Context(), f.Intake())
	assert.Error(f.t, err)
	mend()
	f.send(2)
	f.settle(stop)
	assert.Equal(f.t, 1, strings.Count(f.Log(), `msg="cannot read`)-strings.Count(f.Log(), `msg="cannot read the store`), f.Log())
}

func scans(f *fixture) {
	f.send(30)
	var scanners sync.WaitGroup
	var taken [2][]flow.Arrival
	for i := range taken {
		source := f.Source()
		scanners.Go(func() {
			var err error
			taken[i], err = source.Scan(f.t.Context(), f.Intake())
			assert.NoError(f.t, err)
		})
	}
	scanners.Wait()
	assert.ElementsMatch(f.t, queueadapter.Arrivals(f.settle()), slices.Concat(taken[:]...))
	again, err := f.Source().Scan(f.t.Context(), f.Intake())
	assert.NoError(f.t, err)
	assert.Empty(f.t, again)
}

func scanYields(f *fixture) {
	watched := f.Source()
	stop := f.Watch(watched)
	f.send(1)
	f.Await(1)
	for _, source := range []queueadapter.Source{watched, f.Source()} {
		f.send(5)
		taken, err := source.Scan(f.t.Context(), f.Intake())
		assert.NoError(f.t, err)
		assert.Empty(f.t, taken)
	}
	f.settle(stop)
}
