package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

type testCase struct {
	Name   string
	Flow   node
	Expect struct {
		Status flow.Status
		// Report has a row of depth, id and status for each stage.
		Report [][3]any
		// Calls lists the methods called on each stage.
		Calls map[string][]string
		// Order lists the execute, recover and cancel calls. An item is a call or {"parallel": lanes}.
		Order []json.RawMessage
		// Sees gives the data value x and the parameter p that a call must see.
		Sees map[string]seen
	}
}

type seen struct{ X, P *string }

// node is a stage, flow, parallel group or dynamic stage, by which of the first four fields is set.
type node struct {
	Stage, Flow, Parallel, Dynamic string

	// Execute, Recover and Cancel are "ok", "fail", or empty for a method that the stage lacks.
	Execute, Recover, Cancel string
	CancelIfFailed           *bool `json:"cancel_if_failed"`
	Put, Params              flow.Params
	Strategy                 flow.Strategy
	Stages                   []node
	// Generates is a node or "fail".
	Generates     json.RawMessage
	OnError       *node `json:"on_error"`
	OnCancel      *node `json:"on_cancel"`
	OnCancelError *node `json:"on_cancel_error"`
	OnSkip        *node `json:"on_skip"`
}

func loadCases(t *testing.T) (cases []testCase) {
	file, err := os.Open("testdata/flows.jsonl")
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	for decoder := json.NewDecoder(file); ; {
		var next testCase
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			require.Len(t, cases, 400)
			return cases
		}
		require.NoError(t, err)
		cases = append(cases, next)
	}
}

// witness builds a case's flow and notes what its stages are asked to do.
type witness struct {
	t     *testing.T
	mu    sync.Mutex
	calls map[string][]string
	order []string
	sees  map[string]seen
}

func newWitness(t *testing.T) *witness {
	return &witness{t: t, calls: map[string][]string{}, sees: map[string]seen{}}
}

func (w *witness) build(n node) *flow.Node {
	stages := make([]flow.Stage, len(n.Stages))
	for i, child := range n.Stages {
		stages[i] = w.build(child)
	}
	switch {
	case n.Stage != "":
		return w.stage(n)
	case n.Parallel != "" && n.CancelIfFailed != nil && !*n.CancelIfFailed:
		return flow.Parallel(n.Parallel, stages...).KeepIfFailed()
	case n.Parallel != "":
		return flow.Parallel(n.Parallel, stages...)
	case string(n.Generates) == `"fail"`:
		return flow.Dynamic(n.Dynamic, func(*flow.Context) (*flow.Node, error) { return nil, errors.New("cannot build") })
	case n.Dynamic != "":
		var generated node
		require.NoError(w.t, json.Unmarshal(n.Generates, &generated))
		built := w.build(generated)
		return flow.Dynamic(n.Dynamic, func(*flow.Context) (*flow.Node, error) { return built, nil }, built)
	}
	built := flow.New(n.Flow, stages...).Strategy(n.Strategy).With(n.Params)
	for hook, child := range map[flow.Hook]*node{flow.HookError: n.OnError, flow.HookCancel: n.OnCancel, flow.HookCancelError: n.OnCancelError, flow.HookSkip: n.OnSkip} {
		if child != nil {
			built = built.Hook(hook, w.build(*child))
		}
	}
	return built
}

func (w *witness) stage(n node) *flow.Node {
	listener := func(name string) flow.Action {
		return func(*flow.Context) error {
			w.note(n.Stage, name, nil)
			return errors.New("a listener's failure changes nothing")
		}
	}
	stage := flow.Func(n.Stage, w.method(n, "execute", n.Execute, n.Put)).Listen(flow.Listeners{
		OnStart: listener("on_start"), OnSuccess: listener("on_success"), OnCancel: listener("on_cancel"),
		OnError:       func(ctx *flow.Context, _ error) error { return listener("on_error")(ctx) },
		OnCancelError: func(ctx *flow.Context, _ error) error { return listener("on_cancel_error")(ctx) },
	})
	if n.Recover != "" {
		stage = stage.OnRecover(w.method(n, "recover", n.Recover, nil))
	}
	if n.Cancel != "" {
		stage = stage.OnCancel(w.method(n, "cancel", n.Cancel, nil))
	}
	if n.CancelIfFailed != nil {
		stage = stage.CancelIfFailed(func(*flow.Context) bool { return *n.CancelIfFailed })
	}
	return stage
}

func (w *witness) method(n node, name, result string, put flow.Params) flow.Action {
	return func(ctx *flow.Context) error {
		x, _ := flow.Key[*string]("x").Get(ctx)
		p, _ := flow.Param[*string]("p").Get(ctx)
		w.note(n.Stage, name, &seen{X: x, P: p})
		for key, value := range put {
			assert.NoError(w.t, ctx.Set(key, value))
		}
		if result == "fail" {
			return fmt.Errorf("%s of %s failed", name, n.Stage)
		}
		return nil
	}
}

func (w *witness) note(stage, method string, saw *seen) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[stage] = append(w.calls[stage], method)
	if saw != nil {
		w.order, w.sees[stage+"."+method] = append(w.order, stage+"."+method), *saw
	}
}

func (w *witness) verify(t *testing.T, c testCase, report *flow.Report) {
	assert.Equal(t, c.Expect.Status, report.Status)
	var rows [][3]any
	for depth, stage := range report.All() {
		rows = append(rows, [3]any{float64(depth), stage.ID, string(stage.Status)})
	}
	assert.Equal(t, c.Expect.Report, rows)
	assert.Equal(t, c.Expect.Calls, w.calls)
	for call, want := range c.Expect.Sees {
		assert.Equal(t, want, w.sees[call], "what %s sees", call)
	}
	assert.ElementsMatch(t, w.checkOrder(t, c.Expect.Order), w.order)
}

// checkOrder requires each item of a sequence to end before the next begins, and returns all calls in it.
func (w *witness) checkOrder(t *testing.T, sequence []json.RawMessage) (all []string) {
	for _, item := range sequence {
		calls := make([]string, 1)
		if json.Unmarshal(item, &calls[0]) != nil {
			var group struct{ Parallel [][]json.RawMessage }
			require.NoError(t, json.Unmarshal(item, &group))
			calls = nil
			for _, lane := range group.Parallel {
				calls = append(calls, w.checkOrder(t, lane)...)
			}
		}
		for _, earlier := range all {
			for _, later := range calls {
				assert.Less(t, slices.Index(w.order, earlier), slices.Index(w.order, later), "%s must come before %s in %v", earlier, later, w.order)
			}
		}
		all = append(all, calls...)
	}
	return all
}
