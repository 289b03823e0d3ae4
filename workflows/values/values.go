// Package values holds a run's parameters and data so that every stage can keep
// its own version cheaply, and so that a stage's input stays small however large they grow.
//
// A set of values is a layer and the recent changes on top of it. Only the
// changes and the layer's id travel in a stage's input. The worker that runs the
// stage has the layer in its cache, or asks the run for it once.
package values

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/benbjohnson/immutable"

	"github.com/sluiceflow/sluice/flow"
)

// maxRecent is the size at which recent changes become a layer.
const maxRecent = 1 << 10

// Layer is an immutable set of values. Its id is a hash of how it was made.
type Layer struct {
	ID      string
	entries *immutable.Map[string, json.RawMessage]
}

// NewLayer rebuilds a layer from its entries.
func NewLayer(id string, entries flow.Data) *Layer {
	return &Layer{ID: id, entries: immutable.NewMapOf(nil, entries)}
}

// Entries returns a copy of all that the layer holds. A nil layer is empty.
func (l *Layer) Entries() flow.Data {
	if l == nil {
		return flow.Data{}
	}
	all := make(flow.Data, l.entries.Len())
	for entries := l.entries.Iterator(); !entries.Done(); {
		key, value, _ := entries.Next()
		all[key] = value
	}
	return all
}

// Values is an immutable set of JSON values. The zero value is empty.
type Values struct {
	layer *Layer
	// recent marks a removal with nil.
	recent     flow.Data
	recentSize int
	size       int
}

// Size is about the length of the values as JSON.
func (v Values) Size() int { return v.size }

// Get implements [flow.Source].
func (v Values) Get(key string) (json.RawMessage, error) { return v.lookup(key), nil }

func (v Values) lookup(key string) json.RawMessage {
	value, changed := v.recent[key]
	if !changed && v.layer != nil {
		value, _ = v.layer.entries.Get(key)
	}
	return value
}

// All implements [flow.Source].
func (v Values) All() (flow.Data, error) { return v.Entries(), nil }

// Entries returns a copy of the values.
func (v Values) Entries() flow.Data {
	all := v.layer.Entries()
	for _, key := range Keys(v.recent) {
		if all[key] = v.recent[key]; all[key] == nil {
			delete(all, key)
		}
	}
	return all
}

// With returns the values after the changes.
func (v Values) With(changes flow.Changes) Values {
	if len(changes.Set) == 0 && len(changes.Removed) == 0 {
		return v
	}
	patch := Patch{}
	patch.Add(changes)
	next := v
	next.recent, _ = v.recent.All()
	for _, key := range Keys(flow.Data(patch)) {
		next.size += entrySize(key, patch[key]) - entrySize(key, v.lookup(key))
		if old, changed := v.recent[key]; changed {
			next.recentSize -= flow.EntrySize(key, old)
		}
		next.recentSize += flow.EntrySize(key, patch[key])
		next.recent[key] = patch[key]
	}
	return next.foldPast(maxRecent)
}

// ForBranches leaves room for changes, so that many branches share one layer instead of making one each.
func (v Values) ForBranches() Values { return v.foldPast(maxRecent / 2) }

func (v Values) foldPast(limit int) Values {
	if v.recentSize <= limit {
		return v
	}
	base := v.layer
	if base == nil {
		base = NewLayer("", nil)
	}
	hash, entries := sha256.New(), base.entries
	hash.Write([]byte(base.ID))
	for _, key := range Keys(v.recent) {
		value := v.recent[key]
		hash.Write([]byte(strconv.Quote(key) + strconv.Itoa(len(value)) + ":"))
		hash.Write(value)
		if value == nil {
			entries = entries.Delete(key)
		} else {
			entries = entries.Set(key, value)
		}
	}
	return Values{layer: &Layer{ID: hex.EncodeToString(hash.Sum(nil)[:16]), entries: entries}, size: v.size}
}

func entrySize(key string, value json.RawMessage) int {
	if value == nil {
		return 0
	}
	return flow.EntrySize(key, value)
}

// View is a set of values as it travels in a stage's input.
type View struct {
	Base string `json:"base,omitempty"`
	flow.Changes
	// Layer is the layer that Base names, while the view has not left the process.
	Layer *Layer `json:"-"`
}

// View returns the form of the values that travels.
func (v Values) View() View {
	view := View{Changes: Patch(v.recent).Changes(), Layer: v.layer}
	if v.layer != nil {
		view.Base = v.layer.ID
	}
	return view
}

// Source returns the values of a view whose Layer has been found.
func (v View) Source() flow.Source {
	patch := Patch{}
	patch.Add(v.Changes)
	return Values{layer: v.Layer, recent: flow.Data(patch)}
}

// Patch gathers changes. Later ones win, and nil marks a removal.
type Patch flow.Data

// Add lays changes over the patch.
func (p Patch) Add(changes flow.Changes) {
	for _, key := range Keys(changes.Set) {
		p[key] = changes.Set[key]
	}
	for _, key := range changes.Removed {
		p[key] = nil
	}
}

// Changes returns the sum of all that was added.
func (p Patch) Changes() flow.Changes {
	var changes flow.Changes
	for _, key := range Keys(p) {
		if p[key] == nil {
			changes.Removed = append(changes.Removed, key)
			continue
		}
		if changes.Set == nil {
			changes.Set = make(flow.Data, len(p))
		}
		changes.Set[key] = p[key]
	}
	return changes
}

// Merge returns the changes that have the effect of first and then second.
func Merge(first, second flow.Changes) flow.Changes {
	patch := Patch{}
	patch.Add(first)
	patch.Add(second)
	return patch.Changes()
}

// Keys is how workflow code walks a map: in sorted order, which a replay repeats.
//
//workflowcheck:ignore
func Keys[M ~map[K]V, K ~string, V any](m M) []K {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
