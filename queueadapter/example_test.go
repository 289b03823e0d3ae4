package queueadapter_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/queueadapter/adaptertest"
)

// outboxSource takes events from an application's outbox table.
type outboxSource struct{ table *outbox }

func (s outboxSource) Watch(ctx context.Context, in queueadapter.Intake) error {
	for queueadapter.Sleep(ctx, 20*time.Millisecond) {
		_, err := s.take(ctx, in)
		in.Report(ctx, "read the outbox", err)
	}
	return nil
}

func (s outboxSource) Scan(ctx context.Context, in queueadapter.Intake) ([]flow.Arrival, error) {
	rows, err := s.table.Rows()
	if err == nil {
		rows, err = queueadapter.LeftOver(ctx, time.Second, rows, func([]row) ([]row, error) { return s.table.Rows() })
	}
	if len(rows) == 0 {
		return nil, err
	}
	return s.take(ctx, in)
}

func (s outboxSource) take(ctx context.Context, in queueadapter.Intake) ([]flow.Arrival, error) {
	defer s.table.Lock()()
	rows, err := s.table.Rows()
	if err != nil {
		return nil, err
	}
	var events []flow.Delivery
	for _, row := range rows {
		events = append(events, flow.Delivery{Arrival: flow.Arrival{
			ID: row.ID, Kind: flow.EventArrival, Name: row.Name, Data: row.JSON, Added: time.Now(), Inbox: in.Inbox.Name,
		}})
	}
	if err := in.Deliver(ctx, events); err != nil {
		return nil, err
	}
	s.table.Delete(rows)
	return queueadapter.Arrivals(events), nil
}

func TestOutbox(t *testing.T) {
	adaptertest.Run(t, func(*testing.T) adaptertest.Place {
		table := new(outbox)
		return adaptertest.Place{
			Source: func() queueadapter.Source { return outboxSource{table} },
			Send:   table.Insert,
			Left:   table.Count,
			Break:  table.Disconnect,
		}
	})
}

func TestTheManualShowsThisExample(t *testing.T) {
	page, err := os.ReadFile("../docs/adapters.md")
	require.NoError(t, err)
	source, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.Len(t, blocks, 2)
	for _, block := range blocks {
		require.Contains(t, string(source), block[1])
	}
}

type row struct {
	ID, Name string
	JSON     []byte
}

// outbox stands for a table in a database.
type outbox struct {
	taking, editing sync.Mutex
	rows            []row
	inserted        int
	down            atomic.Bool
}

func (o *outbox) Lock() (unlock func()) {
	o.taking.Lock()
	return o.taking.Unlock
}

func (o *outbox) Rows() ([]row, error) {
	o.editing.Lock()
	defer o.editing.Unlock()
	if o.down.Load() {
		return nil, errors.New("the database is down")
	}
	return slices.Clone(o.rows), nil
}

func (o *outbox) Insert(name, content string) {
	o.editing.Lock()
	defer o.editing.Unlock()
	o.inserted++
	o.rows = append(o.rows, row{fmt.Sprint("row-", o.inserted), name, []byte(content)})
}

func (o *outbox) Delete(oldest []row) {
	o.editing.Lock()
	defer o.editing.Unlock()
	o.rows = o.rows[len(oldest):]
}

func (o *outbox) Count() int {
	rows, _ := o.Rows()
	return len(rows)
}

func (o *outbox) Disconnect() (mend func()) {
	o.down.Store(true)
	return func() { o.down.Store(false) }
}
