// Package queueclient talks to the workflow that keeps a project's queues: it
// posts messages, reads the state from the history, and saves and rebuilds it.
package queueclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const (
	maxSignalSize = 256 << 10
	signalTimeout = 8 * time.Second
	signalTries   = 4
	reviveTimeout = 5 * time.Minute
	// busyPause lets a crowd of senders gather, since a signal costs the same however much it carries.
	busyPause = 10 * time.Millisecond
	// roomCheckEvery is how often a sender asks whether the queues are full.
	roomCheckEvery = time.Second
)

// ErrFull is the error for an arrival that the queues have no room for.
var ErrFull = errors.New("the queues are full (about 250,000 open records); new arrivals stay where they are until some are consumed or expire; a shorter error_lifespan drops old error records")

// Client is safe for concurrent use.
type Client struct {
	Temporal  client.Client
	Project   names.Project
	Converter converter.DataConverter

	mu          sync.Mutex
	pending     []*parcel
	sending     bool
	roomChecked time.Time
}

type parcel struct {
	messages []queue.Message
	size     int
	sent     chan error
}

// Post returns once Temporal has the messages, in order. Those of concurrent callers share signals.
func (c *Client) Post(ctx context.Context, messages ...queue.Message) error {
	for len(messages) > 0 {
		next := &parcel{sent: make(chan error, 1)}
		for len(messages) > 0 && next.size < maxSignalSize {
			next.messages, next.size, messages = append(next.messages, messages[0]), next.size+messages[0].Size(), messages[1:]
		}
		if err := c.send(ctx, next); err != nil {
			return fmt.Errorf("signal the queues: %w", history.Explain(err))
		}
	}
	return nil
}

// send outlasts a busy server, which also turns signals away while the workflow continues as new.
func (c *Client) send(ctx context.Context, next *parcel) error {
	for tries := 1; ; tries++ {
		c.enqueue(next)
		select {
		case err := <-next.sent:
			if !history.IsPassing(err) || tries == signalTries {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Client) enqueue(next *parcel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending = append(c.pending, next); !c.sending {
		c.sending = true
		go c.sendAll()
	}
}

func (c *Client) sendAll() {
	for parcels := c.dequeue(); len(parcels) > 0; parcels = c.dequeue() {
		var messages []queue.Message
		for _, parcel := range parcels {
			messages = append(messages, parcel.messages...)
		}
		err := c.signal(messages)
		for _, parcel := range parcels {
			parcel.sent <- err
		}
		if len(parcels) > 1 {
			time.Sleep(busyPause)
		}
	}
}

func (c *Client) dequeue() []*parcel {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := 0
	for size := 0; count < len(c.pending) && size < maxSignalSize; count++ {
		size += c.pending[count].size
	}
	parcels := slices.Clone(c.pending[:count])
	c.pending, c.sending = slices.Delete(c.pending, 0, count), count > 0
	return parcels
}

func (c *Client) signal(messages []queue.Message) error {
	send := func() error {
		ctx, cancel := context.WithTimeout(context.Background(), signalTimeout)
		defer cancel()
		return c.Temporal.SignalWorkflow(ctx, c.Project.QueueID(), "", queue.PostSignal, messages)
	}
	refusal := send()
	if !history.IsGone(refusal) && !isOverSignalLimit(refusal) {
		return refusal
	}
	ctx, cancel := context.WithTimeout(context.Background(), reviveTimeout)
	defer cancel()
	if isOverSignalLimit(refusal) {
		if err := c.retire(ctx); err != nil {
			return err
		}
	}
	if _, err := c.Revive(ctx); err != nil {
		return err
	}
	return send()
}

// Deliver posts arrivals, unless the queues are full.
func (c *Client) Deliver(ctx context.Context, deliveries []flow.Delivery) error {
	if err := c.checkRoom(ctx); err != nil {
		return err
	}
	messages := make([]queue.Message, len(deliveries))
	for i := range deliveries {
		messages[i].Arrive = &deliveries[i]
	}
	return c.Post(ctx, messages...)
}

func (c *Client) checkRoom(ctx context.Context) error {
	c.mu.Lock()
	fresh := time.Since(c.roomChecked) < roomCheckEvery
	c.mu.Unlock()
	if fresh {
		return nil
	}
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, c.Project.QueueID(), "")
	if err != nil && !history.IsGone(err) {
		return fmt.Errorf("reach the queues: %w", history.Explain(err))
	}
	if history.Memo[bool](c.Converter, described.GetWorkflowExecutionInfo(), queue.FullMemo) {
		// Only a message makes the queues drop what has expired, and find that they have room again.
		return errors.Join(ErrFull, c.Post(ctx, queue.Message{}))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.roomChecked = time.Now()
	return nil
}

// Offer signals the run that an offer is for.
func (c *Client) Offer(ctx context.Context, offer queue.Offer) error {
	return c.Temporal.SignalWorkflow(ctx, c.Project.WorkflowID(offer.Run), "", queue.OfferSignal, offer)
}
