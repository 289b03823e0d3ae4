package queue

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/pattern"
)

func (s *State) arrive(delivery flow.Delivery) {
	key := Key(delivery.Arrival)
	if known := s.entries[key]; known != nil {
		// A file that was taken for an orphan may only have been slow on its way.
		if known.Reason != flow.ReasonOrphaned || delivery.Reason != "" {
			return
		}
		s.remove(known)
	}
	entry := &Entry{Record: flow.Record{Arrival: delivery.Arrival, Detail: delivery.Detail}, Seq: s.next(), Window: EventWindow}
	if entry.Kind == flow.FileArrival {
		entry.Window = cmp.Or(delivery.DuplicateWindow, DefaultDuplicateWindow)
	}
	s.entries[key] = entry
	switch original := s.original(entry, delivery.Duplicates); {
	case delivery.Reason != "":
		s.move(entry, flow.StateError, delivery.Reason, "", s.Now)
	case original != nil:
		entry.Original, entry.Flow, entry.Stage = original.ID, original.Flow, original.Stage
		s.move(entry, flow.StateError, flow.ReasonDuplicate, "", s.Now)
	default:
		s.route(entry)
	}
}

// original returns the arrival that entry repeats, if there is one.
func (s *State) original(entry *Entry, policy flow.Duplicates) *Entry {
	if entry.Size == 0 || policy == flow.DuplicatesAllow {
		return nil
	}
	for _, other := range slices.Backward(s.digests[digestKey(entry, policy)]) {
		if other.State != flow.StateError && other.Digest == entry.Digest && entry.Added.Sub(other.Added) < entry.Window {
			return other
		}
	}
	return nil
}

// digestKey is the same for files that repeat each other. Inboxes are apart, since each has its own policy.
func digestKey(entry *Entry, policy flow.Duplicates) string {
	if policy == flow.DuplicatesContent {
		return entry.Inbox + "/" + entry.Digest
	}
	return entry.Inbox + "/" + entry.Digest + "/" + pattern.Fold(entry.Name)
}

func digestKeys(entry *Entry) []string {
	if entry.Size == 0 {
		return nil
	}
	return []string{digestKey(entry, flow.DuplicatesContent), digestKey(entry, flow.DuplicatesName)}
}

func (s *State) noteDigest(entry *Entry) {
	for _, key := range digestKeys(entry) {
		s.digests[key] = insert(s.digests[key], entry)
	}
}

func (s *State) forgetDigest(entry *Entry) {
	for _, key := range digestKeys(entry) {
		removeFrom(s.digests, key, entry)
	}
}

// route gives an entry to the longest waiter, else to a new run, else to the queue of the flow that expects it.
func (s *State) route(entry *Entry) {
	if original, repeated := s.lanes.repeated(entry); repeated {
		entry.Original, entry.Detail = original, "offset "+strconv.FormatInt(*entry.Offset, 10)+" has been sent before, or is before the stream's position"
		s.move(entry, flow.StateError, flow.ReasonDuplicate, "", s.Now)
		return
	}
	s.noteDigest(entry)
	route, captures, expected := s.router.find(entry)
	entry.Flow, entry.Stage = route.Flow, route.Stage
	if trigger := s.index.longestWaiter(entry); trigger != nil {
		s.hold(trigger, entry)
		return
	}
	switch {
	case expected && route.Stage == "" && !s.index.streamsWant(entry):
		s.startRun(entry, captures)
	case expected || s.Settings == nil || s.index.streamsWant(entry):
		s.move(entry, flow.StateWaiting, "", "", s.Now)
	default:
		s.move(entry, flow.StateError, flow.ReasonUnexpected, "", s.Now)
	}
}

// reroute applies the present settings to an entry that waits. One that they no longer expect stays, for the runs that began before.
func (s *State) reroute(entry *Entry) {
	route, captures, expected := s.router.find(entry)
	if expected {
		entry.Flow, entry.Stage = route.Flow, route.Stage
	}
	switch {
	case s.index.streamsWant(entry):
	case expected && route.Stage == "":
		s.startRun(entry, captures)
	case entry.Flow == "":
		s.move(entry, flow.StateError, flow.ReasonUnexpected, "", s.Now)
	}
}

func (s *State) startRun(entry *Entry, captures map[string]string) {
	suffix := entry.ID
	if entry.Kind == flow.EventArrival {
		// An event's id can be any text, and can come again after its window.
		sum := sha256.Sum256([]byte(Key(entry.Arrival) + strconv.FormatInt(entry.Added.UnixNano(), 10)))
		suffix = hex.EncodeToString(sum[:10])
	}
	if entry.Requeues > 0 {
		suffix += "-" + strconv.Itoa(entry.Requeues+1)
	}
	s.move(entry, flow.StateConsumed, "", entry.Flow+"-"+suffix, s.Now)
	entry.Captures, entry.Attempt, entry.Unstarted = captures, 0, true
	s.starts = append(s.starts, entry)
}

func (s *State) cancel(key string) {
	if entry := s.entries[key]; entry != nil && entry.State == flow.StateWaiting {
		s.move(entry, flow.StateError, flow.ReasonCancelled, "", s.Now)
	}
}

// markChanged leaves alone a file that a live run has: the run checks its files before it succeeds.
func (s *State) markChanged(key string) {
	if entry := s.entries[key]; entry != nil && entry.Reason != flow.ReasonChanged && (entry.State != flow.StateConsumed || entry.Final) {
		s.move(entry, flow.StateError, flow.ReasonChanged, entry.Run, s.Now)
	}
}

func (s *State) requeue(request Requeue) {
	entry := s.entries[request.Key]
	if entry == nil || entry.State != flow.StateError || entry.Requeues != request.After {
		return
	}
	s.forgetDigest(entry)
	if request.Digest != "" {
		entry.Size, entry.Digest = request.Size, request.Digest
	}
	entry.Requeues++
	entry.Seq, entry.Original, entry.Detail, entry.Captures = s.next(), "", "", nil
	s.route(entry)
}
