package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/pattern"
	"github.com/sluiceflow/sluice/internal/queueclient"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// ErrUnknownFile is the error for an id that no record has.
var ErrUnknownFile = errors.New("no file or event has this id")

var errNoStore = errors.New("the client was given no store")

// FileFilter selects records. A zero field selects all.
type FileFilter struct {
	Kind   flow.ArrivalKind
	State  flow.ArrivalState
	Reason flow.Reason
	Flow   string
	Run    string
	// Name is a pattern, as in a wait.
	Name string
	// Since and Until bound the time of arrival.
	Since, Until time.Time
}

func (f FileFilter) selects(record *flow.Record, name *pattern.Pattern) bool {
	if name != nil {
		if _, matches := name.Match(record.Name); !matches {
			return false
		}
	}
	return selects(f.Kind, record.Kind) && selects(f.State, record.State) && selects(f.Reason, record.Reason) &&
		selects(f.Flow, record.Flow) && selects(f.Run, record.Run) &&
		!record.Added.Before(f.Since) && (f.Until.IsZero() || record.Added.Before(f.Until))
}

func selects[T ~string](wanted, value T) bool { return wanted == "" || wanted == value }

// Files lists the records of files and events, oldest first.
func (e *Engine) Files(ctx context.Context, filter FileFilter) ([]flow.Record, error) {
	name, err := pattern.Compile(filter.Name)
	if err != nil && filter.Name != "" {
		return nil, fmt.Errorf("list files: %w", err)
	}
	view, err := e.queues.Read(ctx)
	if err != nil {
		return nil, err
	}
	var entries []*queue.Entry
	if selects(filter.State, flow.StateConsumed) && filter.Reason == "" {
		if entries, err = e.queues.Archived(ctx, view); err != nil {
			return nil, err
		}
	}
	records := []flow.Record{}
	for _, entry := range slices.SortedFunc(slices.Values(append(entries, view.Entries()...)), byArrival) {
		if filter.selects(&entry.Record, name) {
			records = append(records, e.recordOf(entry))
		}
	}
	return records, nil
}

func byArrival(a, b *queue.Entry) int {
	return cmp.Or(a.Added.Compare(b.Added), cmp.Compare(a.Seq, b.Seq))
}

func (e *Engine) recordOf(entry *queue.Entry) flow.Record {
	record := entry.Record
	// An unreadable message is kept as a file, whatever it was meant to be.
	if e.config.Store != nil && (record.Kind == flow.FileArrival || record.Digest != "") {
		record.Path = e.config.Store.Locate(record.ID, record.Name)
	}
	return record
}

// Story is one record, with the route that an unexpected arrival came nearest to.
type Story struct {
	flow.Record
	Nearest *flow.Route `json:"nearest,omitempty"`
}

// File returns the story of the file or event with the given id.
func (e *Engine) File(ctx context.Context, id string) (*Story, error) {
	view, entry, err := e.find(ctx, id, "")
	if err != nil {
		return nil, err
	}
	story := &Story{Record: e.recordOf(entry)}
	if route, found := view.NearestRoute(entry.Arrival); found && entry.Reason == flow.ReasonUnexpected {
		story.Nearest = &route
	}
	return story, nil
}

// find returns the entry with an id. Events of different names or keys can share
// one; the newest in the preferred state is taken, so that repeating a command reaches each.
func (e *Engine) find(ctx context.Context, id string, preferred flow.ArrivalState) (*queueclient.View, *queue.Entry, error) {
	view, err := e.queues.Read(ctx)
	if err != nil {
		return nil, nil, err
	}
	if entry := view.Entry(id); entry != nil {
		return view, entry, nil
	}
	pick := func(entries []*queue.Entry) (found *queue.Entry) {
		for _, entry := range entries {
			if entry.ID == id && (found == nil || found.State != preferred || entry.State == preferred) {
				found = entry
			}
		}
		return found
	}
	if entry := pick(view.Entries()); entry != nil {
		return view, entry, nil
	}
	archived, err := e.queues.Archived(ctx, view)
	if entry := pick(archived); entry != nil || err != nil {
		return view, entry, err
	}
	return nil, nil, fmt.Errorf("%w: %q", ErrUnknownFile, id)
}

// post sends a message and returns the queues as they are after it.
func (e *Engine) post(ctx context.Context, message queue.Message) (*queueclient.View, error) {
	if err := e.queues.Post(ctx, message); err != nil {
		return nil, err
	}
	return e.queues.Read(ctx)
}

// change posts a message about one entry and returns the entry as it is afterwards.
func (e *Engine) change(ctx context.Context, entry *queue.Entry, message queue.Message) (*queue.Entry, error) {
	view, err := e.post(ctx, message)
	if err != nil {
		return nil, err
	}
	return cmp.Or(view.Entry(queue.Key(entry.Arrival)), entry), nil
}

// CancelFile moves a waiting file or event to its flow's error queue. It fails if a stage has consumed it first.
func (e *Engine) CancelFile(ctx context.Context, id string) (flow.Record, error) {
	_, entry, err := e.find(ctx, id, flow.StateWaiting)
	if err == nil && entry.State == flow.StateWaiting {
		entry, err = e.change(ctx, entry, queue.Message{Cancel: queue.Key(entry.Arrival)})
	}
	switch {
	case err != nil:
		return flow.Record{}, fmt.Errorf("cancel file: %w", err)
	case entry.State == flow.StateError && entry.Reason != flow.ReasonCancelled:
		err = fmt.Errorf("cancel %s: it is not waiting, but in the error queue as %s", entry.Name, entry.Reason)
	case entry.State == flow.StateConsumed:
		err = fmt.Errorf("cancel %s: run %s has consumed it; to undo that run: sluice cancel %[2]s", entry.Name, entry.Run)
	case entry.State == flow.StateWaiting:
		err = fmt.Errorf("cancel %s: a run held it at that moment and has given it back; try again", entry.Name)
	}
	return e.recordOf(entry), err
}

// RequeueFile routes a file or event in an error queue afresh. Asking again changes nothing more.
func (e *Engine) RequeueFile(ctx context.Context, id string) (flow.Record, error) {
	_, entry, err := e.find(ctx, id, flow.StateError)
	if err == nil {
		entry, err = e.requeue(ctx, entry)
	}
	if err != nil {
		return flow.Record{}, fmt.Errorf("requeue file: %w", err)
	}
	return e.recordOf(entry), nil
}

func (e *Engine) requeue(ctx context.Context, entry *queue.Entry) (*queue.Entry, error) {
	switch {
	case entry.State != flow.StateError && entry.Requeues > 0:
		return entry, nil
	case entry.State != flow.StateError:
		return nil, fmt.Errorf("%s is %s, not in an error queue", entry.Name, entry.State)
	case entry.Reason == flow.ReasonUnreadable && entry.Digest != "": // a file without a digest may be readable by now
		return nil, fmt.Errorf("%s could not be read as an event (%s); send it again, corrected", entry.Name, entry.Detail)
	}
	request := &queue.Requeue{Key: queue.Key(entry.Arrival), After: entry.Requeues}
	if entry.Kind == flow.FileArrival && e.config.Store != nil {
		changed, err := e.config.Store.Changed(ctx, entry.Arrival)
		if err == nil && (changed || entry.Digest == "") {
			var whole flow.Arrival
			whole, err = store.Rehash(ctx, e.config.Store, entry.Arrival)
			request.Size, request.Digest = whole.Size, whole.Digest
		}
		if err != nil {
			return nil, err
		}
	}
	return e.change(ctx, entry, queue.Message{Requeue: request})
}

// PruneFiles deletes from the store the bytes of files that arrived before the given time
// and are done with: consumed by a run that succeeded, or with an error record that has
// been dropped. It returns those files. With dryRun it deletes nothing.
func (e *Engine) PruneFiles(ctx context.Context, before time.Time, dryRun bool) (pruned []flow.Arrival, err error) {
	if e.config.Store == nil {
		return nil, fmt.Errorf("prune files: %w", errNoStore)
	}
	// In this order, a file that reaches the queues meanwhile is in one of the two.
	onTheirWay, err := queueadapter.OnTheirWay(e.config.Store)
	if err != nil {
		return nil, fmt.Errorf("prune files: %w", err)
	}
	view, err := e.queues.Read(ctx)
	if err != nil {
		return nil, err
	}
	pruned = []flow.Arrival{}
	for file, err := range e.config.Store.Files(ctx) {
		if err != nil {
			return pruned, fmt.Errorf("prune files: %w", err)
		}
		entry := view.Entry(file.ID)
		done := entry != nil && entry.Final || entry == nil && view.HasDropped(file) && !onTheirWay[file.ID]
		if !done || !file.Added.Before(before) {
			continue
		}
		if !dryRun {
			if err := e.config.Store.Remove(ctx, file.ID); err != nil {
				return pruned, fmt.Errorf("prune %s: %w", file.Name, err)
			}
		}
		pruned = append(pruned, file)
	}
	return pruned, nil
}
