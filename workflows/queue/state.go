package queue

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// Entry is a record with the queues' own notes on it.
type Entry struct {
	flow.Record
	// Seq orders arrivals. A requeued one goes to the back.
	Seq int64 `json:"seq"`
	// Attempt is that of the run that consumed it.
	Attempt  int `json:"attempt,omitempty"`
	Requeues int `json:"requeues,omitempty"`
	// Window is how long after its arrival the entry can have duplicates.
	Window time.Duration `json:"window,omitempty"`
	// Unstarted is true until the run that the entry starts is known to exist.
	Unstarted bool `json:"unstarted,omitempty"`
	// Final is true once no run can give a consumed entry back.
	Final bool `json:"final,omitempty"`
}

// Armed is a trigger with what the queues hold for it.
type Armed struct {
	Trigger
	// Held lists keys, of which the run has confirmed the first Acked.
	Held  []string `json:"held,omitempty"`
	Acked int      `json:"acked,omitempty"`
	// Offered is when the unconfirmed ones were last due to be sent.
	Offered time.Time `json:"offered,omitzero"`
	// Quiet is when the trigger was registered or last received something.
	Quiet time.Time `json:"quiet"`
	Seq   int64     `json:"seq"`
	// offering is true while an offer is on its way, and until it is confirmed.
	offering bool
	// answered is true once a closing trigger has been sent all that it holds.
	answered bool
}

// Summary is the part of the state that is always small.
type Summary struct {
	// Settings is nil until a worker has sent them.
	Settings *Settings `json:"settings,omitempty"`
	Now      time.Time `json:"now,omitzero"`
	Seq      int64     `json:"seq,omitempty"`
	// Horizon is the arrival time of the newest file whose record has been dropped on purpose.
	Horizon time.Time `json:"horizon,omitzero"`
	// Born is when the queues got their first message. A file from before then belongs to queues that were lost.
	Born time.Time `json:"born,omitzero"`
	// Archives name the pages that hold the records of arrivals that were consumed for good.
	Archives []Archive `json:"archives,omitempty"`
}

// State is the queues and triggers of one project.
type State struct {
	Summary
	entries  map[string]*Entry
	triggers map[string]*Armed
	runs     map[string]*owner
	weight   int

	router  router
	index   index
	lanes   lanes
	digests map[string][]*Entry
	// aging holds waiting and error entries in the order in which they became so.
	aging map[flow.ArrivalState][]stamp

	starts []*Entry
	offers []*Armed
}

// owner is what the queues have for one run.
type owner struct {
	entries  map[string]*Entry
	triggers map[string]*Armed
}

type stamp struct {
	entry *Entry
	since time.Time
}

// New returns empty queues that go on from summary.
func New(summary Summary) *State {
	s := &State{
		Summary: summary,
		entries: map[string]*Entry{}, triggers: map[string]*Armed{}, runs: map[string]*owner{},
		index: index{}, lanes: lanes{}, digests: map[string][]*Entry{}, aging: map[flow.ArrivalState][]stamp{},
	}
	s.router = newRouter(summary.Settings)
	return s
}

// Apply takes in the messages that reached the workflow in one task. New
// settings go first, so that what came while no worker ran is routed by the project as it is now.
func (s *State) Apply(now time.Time, messages []Message) {
	if now.After(s.Now) {
		s.Now = now.UTC()
	}
	s.Born = cmp.Or(s.Born, s.Now)
	before := s.Settings
	for _, message := range messages {
		s.Settings = cmp.Or(message.Settings, s.Settings)
	}
	s.age()
	if s.Settings != before && (before == nil || !slices.Equal(before.Routes, s.Settings.Routes)) {
		s.router = newRouter(s.Settings)
		for _, entry := range s.Entries() {
			if entry.State == flow.StateWaiting {
				s.reroute(entry)
			}
		}
	}
	for _, message := range messages {
		s.apply(message)
	}
	s.feedStreams()
}

func (s *State) apply(m Message) {
	switch {
	case m.Arrive != nil:
		s.arrive(*m.Arrive)
	case m.Register != nil:
		s.register(*m.Register)
	case m.Ack != nil:
		s.acknowledge(*m.Ack)
	case m.Settle != nil:
		s.settle(*m.Settle)
	case m.Commit != nil:
		s.commit(*m.Commit)
	case m.Close != nil:
		s.close(*m.Close)
	case m.Reclaim != nil:
		s.reclaim(*m.Reclaim)
	case m.Cancel != "":
		s.cancel(m.Cancel)
	case m.Changed != "":
		s.markChanged(m.Changed)
	case m.Requeue != nil:
		s.requeue(*m.Requeue)
	case m.Resend != nil:
		s.resend(*m.Resend)
	}
}

// age expires and drops what has outlived its lifespan. No timer is needed, since nothing can match before it has run.
func (s *State) age() {
	s.outlive(flow.StateWaiting, s.waitLifespan(), func(entry *Entry, end time.Time) {
		s.move(entry, flow.StateError, flow.ReasonExpired, "", end)
	})
	s.outlive(flow.StateError, s.errorLifespan(), func(entry *Entry, _ time.Time) {
		s.remove(entry)
		s.passHorizon(entry)
	})
}

func (s *State) outlive(state flow.ArrivalState, lifespan time.Duration, end func(*Entry, time.Time)) {
	for len(s.aging[state]) > 0 {
		oldest := s.aging[state][0]
		current := oldest.entry.State == state && oldest.entry.Since.Equal(oldest.since) && s.entries[Key(oldest.entry.Arrival)] == oldest.entry
		if current && oldest.since.Add(lifespan).After(s.Now) {
			return
		}
		if s.aging[state] = s.aging[state][1:]; current {
			end(oldest.entry, oldest.since.Add(lifespan))
		}
	}
}

func (s *State) settings() *Settings { return cmp.Or(s.Settings, &Settings{}) }

func (s *State) waitLifespan() time.Duration {
	return cmp.Or(s.settings().WaitLifespan, DefaultWaitLifespan)
}

func (s *State) errorLifespan() time.Duration {
	return cmp.Or(s.settings().ErrorLifespan, DefaultErrorLifespan)
}

const maxStory = 10

// move is the one place where an entry changes its state, and keeps the indexes right.
func (s *State) move(entry *Entry, state flow.ArrivalState, reason flow.Reason, run string, now time.Time) {
	s.unlink(entry)
	// Passing through a state within one instant is no part of the story.
	if entry.State != "" && (entry.State != flow.StateWaiting || entry.Since.Before(now)) {
		story := append(entry.Story, flow.Chapter{Since: entry.Since, State: entry.State, Reason: entry.Reason, Run: entry.Run})
		entry.Story = story[max(0, len(story)-maxStory):]
	}
	entry.State, entry.Reason, entry.Run, entry.Since = state, reason, run, now
	entry.Final, entry.Unstarted = false, false
	s.link(entry)
}

func (s *State) link(entry *Entry) {
	s.weight += entry.weight()
	if entry.Run != "" && !entry.Final {
		s.owner(entry.Run).entries[Key(entry.Arrival)] = entry
	}
	if entry.State != flow.StateConsumed {
		s.aging[entry.State] = append(s.aging[entry.State], stamp{entry, entry.Since})
	}
	if entry.State == flow.StateWaiting {
		s.index.addEntry(entry)
	}
	s.lanes.add(entry)
}

func (s *State) unlink(entry *Entry) {
	if entry.State == "" {
		return
	}
	s.weight -= entry.weight()
	if owner := s.runs[entry.Run]; owner != nil {
		delete(owner.entries, Key(entry.Arrival))
		s.tidy(entry.Run)
	}
	if entry.State == flow.StateWaiting {
		s.index.removeEntry(entry)
	}
	s.lanes.remove(entry)
}

func (s *State) remove(entry *Entry) {
	s.unlink(entry)
	delete(s.entries, Key(entry.Arrival))
	s.forgetDigest(entry)
}

func (s *Summary) passHorizon(entry *Entry) {
	if entry.Kind == flow.FileArrival && entry.Added.After(s.Horizon) {
		s.Horizon = entry.Added
	}
}

func (s *State) owner(run string) *owner {
	if s.runs[run] == nil {
		s.runs[run] = &owner{entries: map[string]*Entry{}, triggers: map[string]*Armed{}}
	}
	return s.runs[run]
}

func (s *State) tidy(run string) {
	if owner := s.runs[run]; owner != nil && len(owner.entries)+len(owner.triggers) == 0 {
		delete(s.runs, run)
	}
}

func (s *State) next() int64 {
	s.Seq++
	return s.Seq
}

// Entry returns the entry with the given key, or nil. The caller must not change it.
func (s *State) Entry(key string) *Entry { return s.entries[key] }

// Entries returns all entries, oldest first. The caller must not change them.
func (s *State) Entries() []*Entry { return inOrder(s.entries) }

// Triggers returns all triggers, the longest waiter first. The caller must not change them.
func (s *State) Triggers() []*Armed { return inOrder(s.triggers) }

type ordered[T any] interface{ compare(T) int }

func (e *Entry) compare(other *Entry) int { return cmp.Compare(e.Seq, other.Seq) }

func (a *Armed) compare(other *Armed) int {
	return cmp.Or(a.Since.Compare(other.Since), cmp.Compare(a.Seq, other.Seq))
}

//workflowcheck:ignore the result is sorted
func inOrder[T ordered[T]](items map[string]T) []T {
	return slices.SortedFunc(maps.Values(items), T.compare)
}

// HasDropped reports whether a stored file that has no entry is old enough to have had one that was dropped or archived.
func (s *State) HasDropped(file flow.Arrival) bool { return !file.Added.After(s.Horizon) }
