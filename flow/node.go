package flow

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Node is a stage, a flow or a group, with its settings. Nodes are immutable:
// each method returns a changed copy. Mistakes are reported by [Compile].
type Node struct {
	shape     Shape
	code      *Code
	children  []*Node
	hooks     map[Hook]*Node
	templates []*Node
	starts    Starts
	mistake   error
	// inParentsPlace is set by [Node.InParentsPlace].
	inParentsPlace bool
}

// New returns a flow that runs stages in order. Inside another flow it is a nested flow.
func New(id string, stages ...Stage) *Node { return group(KindFlow, id, stages) }

// Parallel returns a group whose branches run side by side.
func Parallel(id string, branches ...Stage) *Node { return group(KindParallel, id, branches) }

// Func returns a stage that calls execute.
func Func(id string, execute Action) *Node {
	return &Node{shape: Shape{ID: id, Kind: KindStage}, code: &Code{Execute: execute}}
}

// From returns the node for a stage, so that it can be given settings.
func From(stage Stage) *Node {
	if node, ok := stage.(*Node); ok && node != nil {
		return node
	}
	if value := reflect.ValueOf(stage); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return Func("nil", nil)
	}
	return &Node{shape: Shape{ID: idOf(stage), Kind: KindStage}, code: codeOf(stage)}
}

// Dynamic returns a stage that is built from the context when the run reaches it.
//
// Any worker must be able to run what plan returns, so the stages in it must be
// registered: list them in using, or use them elsewhere in a flow. Plan can group
// them and change their ids and settings, for example bill.As("bill-7").With(params).
// A nil node is a no-op.
func Dynamic(id string, plan func(ctx *Context) (*Node, error), using ...*Node) *Node {
	node := group(KindDynamic, id, nil).Compute(FuncPlan, erase(plan))
	node.templates = using
	return node
}

// ForEach runs body once for each item, in order or [Node.Limit] at a time.
// The item is the parameter named by item.
func ForEach[T any](id string, items func(ctx *Context) ([]T, error), item Param[T], body ...Stage) *Node {
	node := group(KindForEach, id, []Stage{New(bodyID, body...)}).Compute(FuncItems, erase(items))
	node.shape.Item = string(item)
	return node
}

// Custom returns a node of a kind that the worker was given. Config is any JSON value.
func Custom(kind, id string, config any, children ...Stage) *Node {
	node := group(kind, id, children)
	node.shape.Config, node.mistake = json.Marshal(config)
	return node
}

const bodyID = "body"

func group(kind, id string, stages []Stage) *Node {
	node := &Node{shape: Shape{ID: id, Kind: kind}, children: make([]*Node, len(stages))}
	for i, stage := range stages {
		node.children[i] = From(stage)
	}
	return node
}

// ID returns the node's id.
func (n *Node) ID() string { return n.shape.ID }

// Execute makes a Node a [Stage]. It calls a single stage's function directly,
// which suits a unit test. Groups and waits need a worker.
func (n *Node) Execute(ctx *Context) error {
	if n.code == nil || n.code.Execute == nil {
		return fmt.Errorf("execute %s: a %s runs only on a worker", n.shape.ID, n.shape.Kind)
	}
	return n.code.Execute(ctx)
}

// Compute attaches a named computation, for the use of a custom kind.
func (n *Node) Compute(name string, compute Computation) *Node {
	return n.withCode(func(code *Code) {
		funcs := map[string]Computation{}
		maps.Copy(funcs, code.Funcs)
		funcs[name] = compute
		code.Funcs = funcs
	})
}

func (n *Node) with(change func(*Node)) *Node {
	changed := *n
	change(&changed)
	return &changed
}

// withCode gives the copy code of its own: a catalog knows registered code by its address.
func (n *Node) withCode(change func(*Code)) *Node {
	return n.with(func(n *Node) {
		var code Code
		if n.code != nil {
			code = *n.code
		}
		change(&code)
		n.code = &code
	})
}

// only records a mistake unless the node is of one of the kinds.
func (n *Node) only(method string, kinds ...string) *Node {
	if slices.Contains(kinds, n.shape.Kind) {
		return n
	}
	return n.mistaken(fmt.Errorf("%s applies to a %s, not to a %s", method, strings.Join(kinds, " or a "), n.shape.Kind))
}

func (n *Node) mistaken(err error) *Node {
	if n.mistake != nil || err == nil {
		return n
	}
	return n.with(func(n *Node) { n.mistake = err })
}

func erase[T any](compute func(*Context) (T, error)) Computation {
	return func(ctx *Context) (any, error) { return compute(ctx) }
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

func idOf(stage Stage) string {
	if named, ok := stage.(Named); ok {
		return named.ID()
	}
	name, _, _ := strings.Cut(reflect.Indirect(reflect.ValueOf(stage)).Type().Name(), "[")
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}
