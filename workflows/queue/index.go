package queue

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/pattern"
	"github.com/sluiceflow/sluice/workflows/values"
)

// index pairs waiting entries with waiting triggers at a cost that does not grow
// with their number. It has one class for each way in which triggers select, and
// a project has only as many of those as it has waits in its flows.
type index struct {
	classes []*class
	byName  map[string]*class
}

// class holds the entries and triggers of one pattern or event name, in buckets
// by the values that the triggers compare: some captures, or the key.
type class struct {
	pattern *pattern.Pattern
	fields  []string
	event   string
	keyed   bool
	// stream classes leave out events with an offset, which lanes hold in their own order.
	stream   bool
	entries  map[string][]*Entry
	triggers map[string][]*Armed
}

func className(trigger *Trigger) string {
	return strings.Join(append(values.Keys(trigger.Where),
		"/", trigger.File, "/", trigger.Event, strconv.FormatBool(trigger.Key != nil), strconv.FormatBool(trigger.Stream)), "\x00")
}

// classOf returns the trigger's class and bucket. It is nil for a timer.
func (s *State) classOf(trigger *Trigger) (*class, string) {
	name := className(trigger)
	found := s.index.byName[name]
	if found == nil {
		found = &class{
			fields: values.Keys(trigger.Where), event: trigger.Event, keyed: trigger.Key != nil, stream: trigger.Stream,
			entries: map[string][]*Entry{}, triggers: map[string][]*Armed{},
		}
		if found.pattern, _ = pattern.Compile(trigger.File); found.pattern == nil && found.event == "" {
			return nil, ""
		}
		for _, entry := range s.Entries() {
			if entry.State == flow.StateWaiting {
				found.add(entry)
			}
		}
		if s.index.byName == nil {
			s.index.byName = map[string]*class{}
		}
		s.index.classes, s.index.byName[name] = append(s.index.classes, found), found
	}
	if found.keyed {
		return found, *trigger.Key
	}
	return found, found.bucketOf(trigger.Where)
}

func (c *class) bucketOf(captures map[string]string) string {
	var bucket strings.Builder
	for _, field := range c.fields {
		bucket.WriteString(pattern.Fold(captures[field]) + "/")
	}
	return bucket.String()
}

// locate returns the bucket of an entry that the class's triggers could want.
func (c *class) locate(entry *Entry) (bucket string, ok bool) {
	if entry.Kind == flow.FileArrival {
		if c.pattern == nil {
			return "", false
		}
		captures, ok := c.pattern.Match(entry.Name)
		return c.bucketOf(captures), ok
	}
	if c.keyed {
		bucket = entry.Key
	}
	return bucket, c.event == entry.Name
}

func (c *class) add(entry *Entry) {
	if bucket, ok := c.locate(entry); ok && (!c.stream || entry.Offset == nil) {
		c.entries[bucket] = insert(c.entries[bucket], entry)
	}
}

func (x *index) addEntry(entry *Entry) {
	for _, class := range x.classes {
		class.add(entry)
	}
}

func (x *index) removeEntry(entry *Entry) {
	for _, class := range x.classes {
		if bucket, ok := class.locate(entry); ok {
			removeFrom(class.entries, bucket, entry)
		}
	}
}

// longestWaiter leaves out streams, which take their events in batches.
func (x *index) longestWaiter(entry *Entry) (longest *Armed) {
	for _, class := range x.classes {
		if first := class.firstWaiter(entry); first != nil && !class.stream && (longest == nil || first.compare(longest) < 0) {
			longest = first
		}
	}
	return longest
}

func (x *index) streamsWant(entry *Entry) bool {
	return slices.ContainsFunc(x.classes, func(c *class) bool { return c.stream && c.firstWaiter(entry) != nil })
}

func (c *class) firstWaiter(entry *Entry) *Armed {
	if len(c.triggers) == 0 {
		return nil
	}
	if bucket, ok := c.locate(entry); ok && len(c.triggers[bucket]) > 0 {
		return c.triggers[bucket][0]
	}
	return nil
}

func insert[T ordered[T]](sorted []T, item T) []T {
	at, present := slices.BinarySearchFunc(sorted, item, T.compare)
	if present {
		return sorted
	}
	return slices.Insert(sorted, at, item)
}

func removeFrom[T ordered[T]](buckets map[string][]T, bucket string, item T) {
	sorted := buckets[bucket]
	switch at, present := slices.BinarySearchFunc(sorted, item, T.compare); {
	case !present:
	case len(sorted) == 1:
		delete(buckets, bucket)
	case at == 0:
		buckets[bucket] = sorted[1:]
	default:
		buckets[bucket] = slices.Delete(sorted, at, at+1)
	}
}
