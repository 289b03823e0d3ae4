package workflows

import (
	"cmp"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/workflows/queue"
	"github.com/sluiceflow/sluice/workflows/values"
)

// maxPost is the number of messages in one activity.
const maxPost = 200

// mailroom is a run's line to the project's queues. Its messages go out in
// order, in batches, and only after the decisions behind them are in the history.
type mailroom struct {
	run *Run
	// armed holds the waits that have been registered and not settled, by path.
	armed   map[string]*waitState
	outbox  []queue.Message
	sending bool
	// asking counts the deadlines that wait for an answer.
	asking int
}

// open starts to listen to the queues. Every run does, since one that was reset can have triggers that it knows nothing of.
func (m *mailroom) open(ctx workflow.Context) {
	m.armed = map[string]*waitState{}
	workflow.Go(detach(ctx), func(ctx workflow.Context) {
		selector := workflow.NewSelector(ctx)
		selector.AddReceive(workflow.GetSignalChannel(ctx, queue.OfferSignal), func(signals workflow.ReceiveChannel, _ bool) {
			var offer queue.Offer
			if signals.ReceiveAsync(&offer) {
				m.receive(ctx, offer)
			}
		})
		selector.AddReceive(workflow.GetSignalChannel(ctx, RecheckSignal), func(signals workflow.ReceiveChannel, _ bool) {
			var known []queue.Wait
			if signals.ReceiveAsync(&known) {
				m.recheck(ctx, known)
			}
		})
		for {
			selector.Select(ctx)
		}
	})
}

func (m *mailroom) arm(ctx workflow.Context, wait *waitState) {
	m.run.state.Tokens++
	wait.trigger.Token, wait.firstToken = m.run.state.Tokens, cmp.Or(wait.firstToken, m.run.state.Tokens)
	m.armed[wait.trigger.Stage] = wait
	m.post(ctx, queue.Message{Register: &wait.trigger})
}

// settle ends a wait. The queues release whatever they hold for it that the run has not taken.
func (m *mailroom) settle(ctx workflow.Context, wait queue.Wait, keep []string) {
	delete(m.armed, wait.Stage)
	m.post(ctx, queue.Message{Settle: &queue.Settle{Wait: wait, Keep: keep}})
}

// disown ends a trigger whose wait is not armed, unless a new history has yet to get back to that wait and to what it received.
func (m *mailroom) disown(ctx workflow.Context, wait queue.Wait) {
	if !m.run.state.Unsettled[wait.Stage] {
		m.settle(ctx, wait, m.run.takenBy(wait.Stage))
	}
}

func (m *mailroom) receive(ctx workflow.Context, offer queue.Offer) {
	wait := m.armed[offer.Stage]
	switch {
	case wait == nil:
		m.disown(ctx, offer.Wait)
	// The queues offer arrivals anew to a wait that is registered again. A check's yes comes only once.
	case wait.trigger.Token == offer.Token, offer.Checked && offer.Token >= wait.firstToken:
		wait.accept(offer)
		// A wait that is about to be settled needs no word of its own.
		if !offer.Checked && (wait.trigger.Root != "" || !wait.fired()) {
			m.post(ctx, queue.Message{Ack: &queue.Ack{Wait: offer.Wait, Upto: offer.Upto}})
		}
	}
}

// recheck brings the queues, which know of the given waits, in line with the run.
func (m *mailroom) recheck(ctx workflow.Context, known []queue.Wait) {
	for _, wait := range known {
		if m.armed[wait.Stage] == nil {
			m.disown(ctx, wait)
		}
	}
	for _, path := range values.Keys(m.armed) {
		m.post(ctx, queue.Message{Register: &m.armed[path].trigger})
	}
}

func (m *mailroom) post(ctx workflow.Context, message queue.Message) {
	m.outbox, m.run.state.Queued = append(m.outbox, message), true
	if m.sending {
		return
	}
	gate := m.run.gate
	gate.review(ctx)
	m.sending = true
	gate.inFlight++
	workflow.Go(detach(ctx), func(ctx workflow.Context) {
		for m.trim(ctx); len(m.outbox) > 0; m.trim(ctx) {
			batch := m.outbox[:min(len(m.outbox), maxPost)]
			m.outbox = m.outbox[len(batch):]
			m.publishWaits(ctx)
			_ = errand(ctx, PostActivity, batch).Get(ctx, nil) // it is tried until it succeeds
		}
		m.sending = false
		gate.leave(ctx)
	})
}

// trim drops, once the run is to continue as new, the messages that the next history makes needless.
func (m *mailroom) trim(ctx workflow.Context) {
	if m.run.gate.review(ctx); m.run.gate.closed && m.asking == 0 {
		m.outbox = slices.DeleteFunc(m.outbox, func(message queue.Message) bool { return message.Register != nil || message.Ack != nil })
	}
}

// publishWaits lets the sweep compare the run with the queues without adding to the run's history.
func (m *mailroom) publishWaits(ctx workflow.Context) {
	if state := m.run.state; state.Waits != len(m.armed) {
		state.Waits = len(m.armed)
		_ = workflow.UpsertMemo(ctx, map[string]any{WaitsMemo: state.Waits}) // a number always encodes
	}
}

// flush returns when the queues have all that was posted.
func (m *mailroom) flush(ctx workflow.Context) {
	_ = workflow.Await(detach(ctx), func() bool { return !m.sending }) // nothing cancels a detached context
}
