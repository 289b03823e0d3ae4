package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// Event is something that happened outside, for a wait or for a flow that starts on it.
type Event struct {
	Name string
	// Key says which order, customer or the like the event is about.
	Key string
	// ID makes sending safe to repeat: an event with the name, key and id of an earlier one is dropped. The default is a new id.
	ID string
	// Offset is the event's place in its stream.
	Offset *int64
	// Data is any value that can be encoded as JSON.
	Data any
}

// Send returns the events' ids once Temporal has them. It needs no worker: an event is kept until its wait begins.
func (e *Engine) Send(ctx context.Context, events ...Event) (ids []string, err error) {
	deliveries := make([]flow.Delivery, len(events))
	for i, event := range events {
		if deliveries[i].Arrival, err = event.Arrival(time.Now()); err != nil {
			return nil, fmt.Errorf("send %.200q: %w", event.Name, err)
		}
		ids = append(ids, deliveries[i].ID)
	}
	if err := e.queues.Deliver(ctx, deliveries); err != nil {
		return nil, fmt.Errorf("send events: %w", err)
	}
	return ids, nil
}

// Arrival returns the event as the queues keep it.
func (e Event) Arrival(now time.Time) (arrival flow.Arrival, err error) {
	arrival = flow.Arrival{ID: cmp.Or(e.ID, store.NewID(now)), Kind: flow.EventArrival, Name: e.Name, Key: e.Key, Offset: e.Offset, Added: now.UTC()}
	if e.Data != nil {
		if arrival.Data, err = json.Marshal(e.Data); err != nil {
			return arrival, err
		}
	}
	return arrival, arrival.CheckEvent()
}

// Trigger is one thing that a run waits for.
type Trigger struct {
	Run   string `json:"run"`
	Flow  string `json:"flow"`
	Stage string `json:"stage"`
	// Root is the path of the cascade that the wait is part of.
	Root string `json:"root,omitempty"`
	// Kind is file, event, counter, timer or stream.
	Kind       string    `json:"kind"`
	WaitingFor string    `json:"waiting_for"`
	Since      time.Time `json:"since"`
	Deadline   time.Time `json:"deadline,omitzero"`
	// Received names what has come so far: files by name, events by id. Fired is true once it needs no more.
	Received []string `json:"received"`
	Fired    bool     `json:"fired"`
	HasCheck bool     `json:"has_check"`
}

// Triggers lists what each run waits for, the longest waiter first.
func (e *Engine) Triggers(ctx context.Context) ([]Trigger, error) {
	view, err := e.queues.Read(ctx)
	if err != nil {
		return nil, err
	}
	triggers := []Trigger{}
	for _, armed := range view.Triggers() {
		trigger := Trigger{
			Run: armed.Run, Flow: armed.Flow, Stage: armed.Stage, Root: armed.Root, Kind: kindOf(&armed.Trigger),
			WaitingFor: armed.Describe(len(armed.Held)), Since: armed.Since, Deadline: armed.Deadline,
			Received: []string{}, Fired: armed.Fired(), HasCheck: armed.Check != nil,
		}
		if offset, behind := view.NextOffset(&armed.Trigger); behind && armed.Stream {
			trigger.WaitingFor += fmt.Sprintf(" (offset %d; later ones have come)", offset)
		}
		for _, key := range armed.Held {
			if entry := view.Entry(key); entry != nil && entry.Kind == flow.FileArrival {
				trigger.Received = append(trigger.Received, entry.Name)
			} else if entry != nil {
				trigger.Received = append(trigger.Received, entry.ID)
			}
		}
		triggers = append(triggers, trigger)
	}
	return triggers, nil
}

func kindOf(trigger *queue.Trigger) string {
	switch {
	case trigger.Stream:
		return "stream"
	case trigger.Count > 0:
		return "counter"
	case trigger.File != "":
		return "file"
	case trigger.Event != "":
		return "event"
	default:
		return "timer"
	}
}
