package adaptertest

import (
	"context"
	"errors"
	"io"
	"log/slog"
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

// Patience is how long tests wait for something that must happen.
const Patience = time.Minute

// Queue stands at the far end of a source. It records each delivery, repeats included, and the log.
type Queue struct {
	Store store.Store

	t        testing.TB
	mutex    sync.Mutex
	down     bool
	accepted []flow.Delivery
	refused  []flow.Delivery
	log      strings.Builder
}

// NewQueue returns a queue with a local store of its own.
func NewQueue(t testing.TB) *Queue {
	files, err := store.OpenDir(t.TempDir())
	require.NoError(t, err)
	return &Queue{Store: files, t: t}
}

// Intake returns an intake that leads to the queue, for an inbox named "test".
func (q *Queue) Intake() queueadapter.Intake {
	inbox := queueadapter.Inbox{Name: "test", Duplicates: flow.DuplicatesContent, DuplicateWindow: time.Minute}
	return queueadapter.NewIntake(inbox, q.Store, q.Sink, slog.New(slog.NewTextHandler(logWriter{q}, nil)))
}

// Sink is the queue's [queueadapter.Sink].
func (q *Queue) Sink(_ context.Context, batch []flow.Delivery) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	assert.NotEmpty(q.t, batch)
	assert.LessOrEqual(q.t, len(batch), queueadapter.MaxBatch)
	if q.down {
		q.refused = append(q.refused, batch...)
		return errors.New("the queue is down")
	}
	q.accepted = append(q.accepted, batch...)
	return nil
}

// SetDown makes the sink fail, or work again.
func (q *Queue) SetDown(down bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.down = down
}

// Accepted returns the deliveries that succeeded.
func (q *Queue) Accepted() []flow.Delivery {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return slices.Clone(q.accepted)
}

// Refused returns the deliveries that were tried while the sink was down.
func (q *Queue) Refused() []flow.Delivery {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return slices.Clone(q.refused)
}

// Log returns what was logged.
func (q *Queue) Log() string {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return q.log.String()
}

type logWriter struct{ *Queue }

func (w logWriter) Write(p []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.log.Write(p)
}

// Until waits for a condition, and shows the log if it does not come.
func (q *Queue) Until(what string, condition func() bool) {
	q.t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			q.t.Fatalf("gave up waiting for %s, with %d deliveries and this log:\n%s", what, len(q.Accepted()), q.Log())
		}
	}
}

// Await waits for at least count deliveries, and returns all so far.
func (q *Queue) Await(count int) []flow.Delivery {
	q.t.Helper()
	q.Until("deliveries", func() bool { return len(q.Accepted()) >= count })
	return q.Accepted()
}

// AwaitLog waits until the log holds the text.
func (q *Queue) AwaitLog(text string) {
	q.t.Helper()
	q.Until("the log to say "+text, func() bool { return strings.Contains(q.Log(), text) })
}

// Watch runs a source's watcher until stop is called or the test ends.
func (q *Queue) Watch(source queueadapter.Source) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	in := q.Intake()
	watcher.Go(func() { assert.NoError(q.t, source.Watch(ctx, in)) })
	stop = func() {
		cancel()
		watcher.Wait()
	}
	q.t.Cleanup(stop)
	return stop
}

// Content returns an event's data or a file's stored bytes.
func (q *Queue) Content(arrival flow.Arrival) string {
	q.t.Helper()
	if arrival.Kind == flow.EventArrival {
		return string(arrival.Data)
	}
	file, err := q.Store.Open(context.Background(), arrival.ID, arrival.Name)
	require.NoError(q.t, err)
	data, err := io.ReadAll(file)
	require.NoError(q.t, errors.Join(err, file.Close()))
	return string(data)
}

// Recover does what the sweep does for files without a record.
func (q *Queue) Recover(source queueadapter.Source) {
	q.t.Helper()
	ctx := context.Background()
	files, err := queueadapter.Unconfirmed(ctx, q.Store)
	require.NoError(q.t, err)
	require.NoError(q.t, q.Intake().Deliver(ctx, files))
	require.NoError(q.t, queueadapter.Confirm(ctx, q.Store, queueadapter.IDs(files)))
	_, err = source.Scan(ctx, q.Intake())
	require.NoError(q.t, err)
}
