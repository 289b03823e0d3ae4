package queue

import (
	"slices"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

// Page is a part of the queues' state that fits one payload.
type Page struct {
	Entries  []*Entry `json:"entries,omitempty"`
	Triggers []*Armed `json:"triggers,omitempty"`
	Lanes    []*Lane  `json:"lanes,omitempty"`
}

// Archive names a page of records that the queues no longer need but people can still list.
type Archive struct {
	Page  string    `json:"page"`
	Until time.Time `json:"until"`
}

// Snapshot is the queues' whole state, ready to be stored.
type Snapshot struct {
	Summary
	Pages []Page
	// Retired holds the pages that become archives, which are kept until Until.
	Retired []Page
	Until   time.Time
}

const (
	maxPageSize = 1 << 20
	// minRetired keeps a quiet project from making many tiny archives.
	minRetired = 1_000
	// maxFinal is how many consumed records are kept for the sake of duplicates when they come faster than they age.
	maxFinal = 100_000
	maxLanes = 50_000
	// maxArchives bounds the list that every snapshot carries. The oldest go first.
	maxArchives = 5_000
)

// Snapshot returns the state in pages. It shares entries with the queues, so it must be stored before they change.
func (s *State) Snapshot() Snapshot {
	snapshot := Snapshot{Summary: s.Summary, Until: s.Now.Add(s.errorLifespan())}
	snapshot.Archives = slices.DeleteFunc(slices.Clone(s.Archives), func(archive Archive) bool { return archive.Until.Before(s.Now) })
	snapshot.Archives = snapshot.Archives[max(0, len(snapshot.Archives)-maxArchives):]

	var kept, retired pager
	entries := s.Entries()
	retiring := s.retiring(entries)
	for _, entry := range entries {
		book := &kept
		if retiring[entry] {
			book = &retired
			snapshot.passHorizon(entry)
		}
		page := book.room(entry.size() + len(entry.Detail))
		page.Entries = append(page.Entries, entry)
	}
	for _, armed := range s.Triggers() {
		page := kept.room(2*armed.weight() + 64*len(armed.Held))
		page.Triggers = append(page.Triggers, armed)
	}
	for _, lane := range s.keptLanes() {
		page := kept.room(96 + len(lane.Event) + len(lane.Key))
		page.Lanes = append(page.Lanes, lane)
	}
	snapshot.Pages, snapshot.Retired = kept.pages, retired.pages
	return snapshot
}

// retiring picks the entries that were consumed for good and can no longer have duplicates.
func (s *State) retiring(entries []*Entry) map[*Entry]bool {
	retiring, final, weight := map[*Entry]bool{}, 0, s.weight
	for _, entry := range entries {
		if entry.Final {
			final++
		}
	}
	for _, entry := range entries {
		crowded := final > maxFinal || weight > MaxWeight*3/4
		if entry.Final && (crowded || entry.Since.Add(entry.Window).Before(s.Now)) {
			retiring[entry], final, weight = true, final-1, weight-entry.weight()
		}
	}
	if len(retiring) < minRetired && !s.Full() {
		return nil
	}
	return retiring
}

// keptLanes returns the positions of the streams that were used last.
func (s *State) keptLanes() (kept []*Lane) {
	for _, event := range values.Keys(s.lanes.byEvent) {
		kept = append(kept, s.lanesOf(&Trigger{Event: event})...)
	}
	kept = slices.DeleteFunc(kept, func(lane *Lane) bool { return lane.Next == nil })
	slices.SortStableFunc(kept, func(a, b *Lane) int { return b.Used.Compare(a.Used) })
	return kept[:min(len(kept), maxLanes)]
}

type pager struct {
	pages []Page
	size  int
}

func (p *pager) room(size int) *Page {
	if p.size += size; len(p.pages) == 0 || p.size > maxPageSize {
		p.pages, p.size = append(p.pages, Page{}), size
	}
	return &p.pages[len(p.pages)-1]
}

// Load adds the next page of a snapshot to queues made with [New]. Call [State.Loaded] after the last one.
func (s *State) Load(page Page) {
	for _, entry := range page.Entries {
		s.entries[Key(entry.Arrival)] = entry
		s.link(entry)
		if entry.Reason != flow.ReasonDuplicate {
			s.noteDigest(entry)
		}
		if entry.Unstarted {
			s.starts = append(s.starts, entry)
		}
	}
	for _, armed := range page.Triggers {
		s.arm(armed)
	}
	for _, saved := range page.Lanes {
		lane := s.lanes.of(saved.Event, saved.Key)
		lane.Next, lane.Used = saved.Next, saved.Used
	}
}

// Loaded ends the loading of a snapshot.
func (s *State) Loaded() {
	for _, state := range []flow.ArrivalState{flow.StateWaiting, flow.StateError} {
		slices.SortStableFunc(s.aging[state], func(a, b stamp) int { return a.since.Compare(b.since) })
	}
}
