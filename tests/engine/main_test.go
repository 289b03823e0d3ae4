// Package engine tests the Go API against a real server.
package engine

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var errBroken = errors.New("broken")

// journal notes the calls of the stages that it makes.
type journal struct {
	mu      sync.Mutex
	entries []string
	keys    map[string][]string
}

func (j *journal) note(entry string, ctx *flow.Context) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.keys == nil {
		j.keys = map[string][]string{}
	}
	j.entries, j.keys[entry] = append(j.entries, entry), append(j.keys[entry], ctx.Key)
}

// take returns the entries since it was last called.
func (j *journal) take() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := j.entries
	j.entries = nil
	return entries
}

func (j *journal) has(entry string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Contains(j.entries, entry)
}

func (j *journal) action(entry string, then flow.Action) flow.Action {
	return func(ctx *flow.Context) error {
		j.note(entry, ctx)
		return then(ctx)
	}
}

// stage notes its id when it runs, and "undo" with its id when it is undone.
func (j *journal) stage(id string, execute flow.Action) *flow.Node {
	return flow.Func(id, j.action(id, execute)).OnCancel(j.action("undo "+id, succeed))
}

func succeed(*flow.Context) error { return nil }

func fail(*flow.Context) error { return errBroken }

func failUntil(fixed *atomic.Bool) flow.Action {
	return func(*flow.Context) error {
		if fixed.Load() {
			return nil
		}
		return errBroken
	}
}

func (j *journal) hang(ctx *flow.Context) error {
	<-ctx.Done()
	j.note("stopped "+ctx.Stage, ctx)
	return ctx.Err()
}
