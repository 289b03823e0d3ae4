package flowtest

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// cue is something that happens to a run from outside. One with no arrival cancels the run.
type cue struct {
	after   time.Duration
	file    bool
	arrival func(now time.Time) (flow.Arrival, error)
}

// DeliverFile makes a file arrive that long after the run's start. With zero, it is there before.
func (k *Kit) DeliverFile(after time.Duration, name, content string) *Kit {
	k.script = append(k.script, cue{after: after, file: true, arrival: func(now time.Time) (flow.Arrival, error) {
		file := flow.Arrival{ID: store.NewID(now), Kind: flow.FileArrival, Name: store.EscapeName(name), Added: now}
		return store.Add(context.Background(), k.store(), file, strings.NewReader(content))
	}})
	return k
}

// Send makes an event arrive that long after the run's start. With zero, it is there before.
func (k *Kit) Send(after time.Duration, event starter.Event) *Kit {
	k.script = append(k.script, cue{after: after, arrival: event.Arrival})
	return k
}

// Cancel cancels the run that long after its start.
func (k *Kit) Cancel(after time.Duration) *Kit {
	k.script = append(k.script, cue{after: after})
	return k
}

// begin plays the cues of the very beginning, schedules the others, and returns the run's id.
func (k *Kit) begin(name string, input *workflows.Input) (id string) {
	k.Start = cmp.Or(k.Start, time.Now())
	k.newEnvironment()
	for _, c := range k.script {
		switch {
		case c.arrival == nil:
			k.env.RegisterDelayedCallback(k.env.CancelWorkflow, c.after)
		case c.after > 0:
			k.env.RegisterDelayedCallback(func() {
				k.arrive(c)
				k.offer()
			}, c.after)
		default:
			k.arrive(c)
		}
	}
	work, _ := k.queues.Work()
	for _, start := range work.Starts {
		if start.Flow == name {
			input.Arrival = &start.Arrival
			return start.Run
		}
	}
	return name + "-1"
}

func (k *Kit) arrive(c cue) {
	now := k.Start.Add(c.after)
	arrival, err := c.arrival(now)
	if err != nil {
		k.t.Errorf("deliver %s: %v", arrival.Name, err)
		return
	}
	k.queues.Apply(now, []queue.Message{{Arrive: &flow.Delivery{Arrival: arrival}}})
}

// post hands the run's messages to the queues on the environment's own goroutine, like all that touches them.
func (k *Kit) post(_ context.Context, messages ...queue.Message) error {
	k.env.RegisterDelayedCallback(func() {
		k.queues.Apply(k.env.Now(), messages)
		k.offer()
	}, 0)
	return nil
}

func (k *Kit) offer() {
	for work, found := k.queues.Work(); found; work, found = k.queues.Work() {
		for _, offer := range work.Offers {
			k.env.SignalWorkflow(queue.OfferSignal, offer)
		}
	}
}
