package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

// The most that a stream's body, or one offer, gets at once.
const (
	maxBatch      = 500
	maxBatchBytes = 256 << 10
)

// Lane is the order of the events that have one name, one key and offsets.
type Lane struct {
	Event string `json:"event"`
	Key   string `json:"key,omitempty"`
	// Next is the first offset that no body has finished. It is nil before the first batch.
	Next *int64    `json:"next,omitempty"`
	Used time.Time `json:"used,omitzero"`
	// open holds the events that wait, or that a body is working on.
	open map[int64]*Entry
}

type lanes struct {
	// byEvent holds lanes by name and key.
	byEvent map[string]map[string]*Lane
	// touched holds the keys, by name, whose streams may now be fed.
	touched map[string]map[string]bool
}

func nested[V any](outer *map[string]map[string]V, name string) map[string]V {
	if *outer == nil {
		*outer = map[string]map[string]V{}
	}
	if (*outer)[name] == nil {
		(*outer)[name] = map[string]V{}
	}
	return (*outer)[name]
}

func (l *lanes) of(event, key string) *Lane {
	byKey := nested(&l.byEvent, event)
	if byKey[key] == nil {
		byKey[key] = &Lane{Event: event, Key: key, open: map[int64]*Entry{}}
	}
	return byKey[key]
}

func (l *lanes) touch(event string, key *string) {
	if event != "" {
		nested(&l.touched, event)[*cmp.Or(key, new(string))] = true
	}
}

func (l *lanes) add(entry *Entry) {
	if entry.Kind != flow.EventArrival || entry.State == flow.StateError || entry.Final {
		return
	}
	if entry.Offset != nil {
		l.of(entry.Name, entry.Key).open[*entry.Offset] = entry
	}
	if entry.State == flow.StateWaiting {
		l.touch(entry.Name, &entry.Key)
	}
}

func (l *lanes) remove(entry *Entry) {
	if lane := l.byEvent[entry.Name][entry.Key]; lane != nil && entry.Offset != nil && lane.open[*entry.Offset] == entry {
		delete(lane.open, *entry.Offset)
	}
}

// repeated reports whether an event's offset is taken or passed, and by which event if that is known.
func (l *lanes) repeated(entry *Entry) (original string, repeated bool) {
	lane := l.byEvent[entry.Name][entry.Key]
	if entry.Offset == nil || lane == nil {
		return "", false
	}
	if other := lane.open[*entry.Offset]; other != nil {
		return other.ID, true
	}
	return "", lane.Next != nil && *entry.Offset < *lane.Next
}

// position is the offset that the lane's next batch starts with.
func (l *Lane) position(from *int64) int64 {
	if known := cmp.Or(l.Next, from); known != nil {
		return max(*known, *cmp.Or(from, known))
	}
	if l.open[0] != nil {
		return 0
	}
	return 1
}

// NextOffset returns the offset that holds up a stream, if later ones have come.
func (s *State) NextOffset(trigger *Trigger) (offset int64, behind bool) {
	for _, lane := range s.lanesOf(trigger) {
		if offset = lane.position(trigger.From); len(lane.open) > 0 && lane.open[offset] == nil {
			return offset, true
		}
	}
	return 0, false
}

func (s *State) lanesOf(trigger *Trigger) (found []*Lane) {
	byKey := s.lanes.byEvent[trigger.Event]
	if trigger.Key == nil {
		for _, key := range values.Keys(byKey) {
			found = append(found, byKey[key])
		}
	} else if lane := byKey[*trigger.Key]; lane != nil {
		found = append(found, lane)
	}
	return found
}

// feedStreams gives each stream that can go on its next batch. It runs once for
// all the messages of a task, so that a burst is one wake-up.
func (s *State) feedStreams() {
	touched := s.lanes.touched
	s.lanes.touched = nil
	var hungry []*Armed
	for _, class := range s.index.classes {
		keys := values.Keys(touched[class.event])
		if !class.stream || len(keys) == 0 {
			continue
		}
		if !class.keyed {
			keys = []string{""}
		}
		for _, key := range keys {
			hungry = append(hungry, class.triggers[key]...)
		}
	}
	slices.SortFunc(hungry, (*Armed).compare)
	for _, armed := range hungry {
		s.feed(armed)
	}
}

func (s *State) feed(armed *Armed) {
	size := 0
	take := func(entry *Entry) bool {
		if entry == nil || entry.State != flow.StateWaiting || !fitsBatch(len(armed.Held), size, entry) {
			return false
		}
		size += entry.size()
		s.hold(armed, entry)
		return true
	}
	class, bucket := s.classOf(&armed.Trigger)
	for len(class.entries[bucket]) > 0 && take(class.entries[bucket][0]) {
		continue
	}
	for _, lane := range s.lanesOf(&armed.Trigger) {
		for offset := lane.position(armed.From); take(lane.open[offset]); {
			offset++
		}
	}
}

func fitsBatch(count, size int, next *Entry) bool {
	return count == 0 || count < maxBatch && size+next.size() <= maxBatchBytes
}

// orderOffsets sorts a batch as feed made it: events without an offset first.
func orderOffsets(batch []*Entry) []*Entry {
	slices.SortStableFunc(batch, func(a, b *Entry) int {
		if a.Offset == nil || b.Offset == nil {
			return cmp.Compare(rank(a), rank(b))
		}
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(*a.Offset, *b.Offset))
	})
	return batch
}

func rank(entry *Entry) int {
	if entry.Offset == nil {
		return 0
	}
	return 1
}

func (s *State) commit(request Commit) {
	for _, key := range request.Keys {
		entry := s.entries[key]
		if entry == nil || entry.Final || !entry.Reclaimable(request.Run) {
			continue
		}
		s.finish(entry)
		if entry.Offset != nil && entry.Stage == request.Stage {
			lane := s.lanes.of(entry.Name, entry.Key)
			lane.Next, lane.Used = new(max(*entry.Offset+1, *cmp.Or(lane.Next, new(int64)))), s.Now
			s.lanes.touch(entry.Name, &entry.Key)
		}
	}
}
