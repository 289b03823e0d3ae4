package queue

import (
	"slices"

	"github.com/sluiceflow/sluice/flow"
)

func (s *State) register(trigger Trigger) {
	quiet := s.Now
	if earlier := s.triggers[trigger.id()]; earlier != nil {
		if earlier.Execution == trigger.Execution && earlier.Token >= trigger.Token {
			return
		}
		s.disarm(earlier)
		quiet = earlier.Quiet
	}
	keep := setOf(trigger.Keep)
	trigger.Keep = nil
	armed := &Armed{Trigger: trigger, Seq: s.next()}
	s.arm(armed)
	s.expectAfterAll(armed)
	// A wait that is registered again, after a reset or a retry, gets what it had before.
	for _, entry := range s.takenBy(trigger.Wait) {
		if keep[Key(entry.Arrival)] || s.wants(armed, entry) {
			s.hold(armed, entry)
		} else if entry.State == flow.StateConsumed {
			s.release(entry)
		}
	}
	if class, bucket := s.classOf(&trigger); class != nil && !trigger.Stream {
		for !armed.Fired() && len(class.entries[bucket]) > 0 {
			s.hold(armed, class.entries[bucket][0])
		}
	}
	if armed.Quiet = quiet; armed.Over {
		armed.Acked = len(armed.Held)
	}
	s.lanes.touch(trigger.Event, trigger.Key)
}

// expectAfterAll serves a wait that has been edited out of the project since its run began. What came for it meanwhile was taken for unexpected.
func (s *State) expectAfterAll(armed *Armed) {
	if armed.Started.IsZero() || armed.File+armed.Event == "" || s.router.known[routeID(armed.File, armed.Event)] {
		return
	}
	for _, stamp := range s.aging[flow.StateError] {
		if entry := stamp.entry; entry.Reason == flow.ReasonUnexpected && !entry.Added.Before(armed.Started) && s.wants(armed, entry) {
			entry.Flow, entry.Stage = armed.Flow, armed.Stage
			s.move(entry, flow.StateWaiting, "", "", s.Now)
		}
	}
}

// takenBy returns what a wait consumed and could take again, in the order in which it got it.
func (s *State) takenBy(wait Wait) []*Entry {
	var taken []*Entry
	//workflowcheck:ignore the result is sorted
	for _, entry := range s.runs[wait.Run].entries {
		if entry.Stage == wait.Stage && entry.Reclaimable(wait.Run) {
			taken = append(taken, entry)
		}
	}
	slices.SortFunc(taken, (*Entry).compare)
	return orderOffsets(taken)
}

func (s *State) wants(armed *Armed, entry *Entry) bool {
	class, wanted := s.classOf(&armed.Trigger)
	if class == nil || armed.Fired() && !armed.Stream {
		return false
	}
	bucket, ok := class.locate(entry)
	return ok && bucket == wanted
}

// Reclaimable reports whether the run has the entry, or had it and can take it back.
func (e *Entry) Reclaimable(run string) bool {
	return e.Run == run && (e.State == flow.StateConsumed || e.Reason == flow.ReasonFailed || e.Reason == flow.ReasonAbandoned)
}

// Fired reports whether the trigger needs nothing more.
func (a *Armed) Fired() bool { return a.Over || len(a.Held) >= a.Wants() }

func (s *State) arm(armed *Armed) {
	s.triggers[armed.id()], s.owner(armed.Run).triggers[armed.Stage] = armed, armed
	s.weight += armed.weight()
	if class, bucket := s.classOf(&armed.Trigger); class != nil && !armed.Fired() {
		class.triggers[bucket] = insert(class.triggers[bucket], armed)
	}
	s.scheduleOffer(armed)
}

func (s *State) disarm(armed *Armed) {
	s.stopMatching(armed)
	s.weight -= armed.weight()
	delete(s.triggers, armed.id())
	delete(s.runs[armed.Run].triggers, armed.Stage)
	s.tidy(armed.Run)
}

func (s *State) stopMatching(armed *Armed) {
	if class, bucket := s.classOf(&armed.Trigger); class != nil {
		removeFrom(class.triggers, bucket, armed)
	}
}

// hold gives an entry to a trigger. The run has the last word, when it settles the wait.
func (s *State) hold(armed *Armed, entry *Entry) {
	if entry.State != flow.StateConsumed || entry.Run != armed.Run {
		s.move(entry, flow.StateConsumed, "", armed.Run, s.Now)
	}
	entry.Flow, entry.Stage, entry.Attempt = armed.Flow, armed.Stage, armed.Attempt
	if class, _ := s.classOf(&armed.Trigger); class.pattern != nil {
		entry.Captures, _ = class.pattern.Match(entry.Name)
	}
	if armed.Acked == len(armed.Held) {
		armed.Offered = s.Now
	}
	armed.Held, armed.Quiet = append(armed.Held, Key(entry.Arrival)), s.Now
	if armed.Fired() {
		s.stopMatching(armed)
	}
	s.scheduleOffer(armed)
}

// release puts an entry that was only held back in its old place in the queue.
func (s *State) release(entry *Entry) {
	entry.Captures = nil
	s.move(entry, flow.StateWaiting, "", "", s.Now)
	if trigger := s.index.longestWaiter(entry); trigger != nil {
		s.hold(trigger, entry)
	} else {
		s.reroute(entry)
	}
}

// current returns the trigger that a message speaks of, unless it has been replaced since.
func (s *State) current(wait Wait) *Armed {
	if armed := s.triggers[wait.id()]; armed != nil && armed.Token == wait.Token {
		return armed
	}
	return nil
}

func (s *State) acknowledge(ack Ack) {
	if armed := s.current(ack.Wait); armed != nil && ack.Upto > armed.Acked {
		armed.Acked = min(ack.Upto, len(armed.Held))
		s.resend(ack.Wait)
	}
}

func (s *State) resend(wait Wait) {
	if armed := s.current(wait); armed != nil {
		armed.Offered, armed.offering = s.Now, false
		s.scheduleOffer(armed)
	}
}

func (s *State) settle(request Settle) {
	if armed := s.current(request.Wait); armed != nil {
		s.disarm(armed)
		s.releaseHeld(armed, setOf(request.Keep))
	}
}

func (s *State) releaseHeld(armed *Armed, keep map[string]bool) {
	for _, key := range armed.Held {
		if entry := s.entries[key]; entry != nil && !keep[key] && !entry.Final && entry.State == flow.StateConsumed && entry.Run == armed.Run {
			s.release(entry)
		}
	}
}

func setOf(keys []string) map[string]bool {
	set := make(map[string]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set
}
