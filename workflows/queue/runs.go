package queue

import (
	"maps"
	"slices"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

// close removes a run's triggers and accounts for all that it had.
func (s *State) close(request Close) {
	keep, changed := setOf(request.Keep), setOf(request.Changed)
	s.adoptOrphans(request)
	owner := s.runs[request.Run]
	if owner == nil {
		return
	}
	triggers := slices.DeleteFunc(inOrder(owner.triggers), func(armed *Armed) bool { return armed.Attempt > request.Attempt })
	for _, armed := range triggers {
		s.disarm(armed)
	}
	for _, armed := range triggers {
		s.releaseHeld(armed, keep)
	}
	for _, entry := range inOrder(owner.entries) {
		switch key := Key(entry.Arrival); {
		case entry.Attempt > request.Attempt || !entry.Reclaimable(request.Run):
		case changed[key]:
			s.move(entry, flow.StateError, flow.ReasonChanged, request.Run, s.Now)
		case request.Reason == "" && keep[key]:
			s.finish(entry)
		case entry.State != flow.StateConsumed:
		case request.Reason != "":
			s.move(entry, flow.StateError, request.Reason, request.Run, s.Now)
		default:
			s.release(entry) // it was taken back for a retry that then did without it
		}
	}
}

// adoptOrphans gives a run back the files whose records were lost while it had them.
func (s *State) adoptOrphans(request Close) {
	for _, key := range request.Keep {
		if entry := s.entries[key]; entry != nil && entry.Reason == flow.ReasonOrphaned {
			s.move(entry, flow.StateConsumed, "", request.Run, s.Now)
		}
	}
}

// finish marks an entry as consumed for good. An event's data has then done its work.
func (s *State) finish(entry *Entry) {
	if entry.State != flow.StateConsumed {
		s.move(entry, flow.StateConsumed, "", entry.Run, s.Now)
	}
	s.unlink(entry)
	entry.Final, entry.Unstarted, entry.Data = true, false, nil
	s.link(entry)
}

func (s *State) reclaim(request Reclaim) {
	if s.Unreclaimable(request) >= 0 {
		return
	}
	for _, key := range request.Keys {
		if entry := s.entries[key]; !entry.Final {
			s.move(entry, flow.StateConsumed, "", request.Run, s.Now)
			entry.Attempt = request.Attempt
		}
	}
}

// Unreclaimable returns the index of a key of the request whose entry has been dropped, or has gone another way since the run had it, or -1.
func (s *State) Unreclaimable(request Reclaim) int {
	return slices.IndexFunc(request.Keys, func(key string) bool { return s.entries[key] == nil || !s.entries[key].Reclaimable(request.Run) })
}

// Owner is a run that the queues believe to be live, with what they have for it.
type Owner struct {
	Run      string
	Entries  []*Entry
	Triggers []*Armed
}

// Owners returns the runs that have triggers, or arrivals whose fate is still open.
func (s *State) Owners() []Owner {
	var owners []Owner
	for _, run := range values.Keys(s.runs) {
		entries := maps.Clone(s.runs[run].entries)
		maps.DeleteFunc(entries, func(_ string, entry *Entry) bool { return entry.State != flow.StateConsumed })
		if triggers := s.runs[run].triggers; len(entries)+len(triggers) > 0 {
			owners = append(owners, Owner{Run: run, Entries: inOrder(entries), Triggers: inOrder(triggers)})
		}
	}
	return owners
}
