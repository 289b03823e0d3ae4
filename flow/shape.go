package flow

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// The built-in kinds of node.
const (
	KindStage    = "stage"
	KindFlow     = "flow"
	KindParallel = "parallel"
	KindDynamic  = "dynamic"
	KindForEach  = "for_each"
	KindWait     = "wait"
	KindStream   = "stream"
)

// Shape is a node without its code: what a run records when it starts, so that
// later edits of the flow do not touch it.
type Shape struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	// Ref names the code of a node that a dynamic stage built. Other nodes' code is found by their place.
	Ref string `json:"ref,omitempty"`
	// Children of a for_each or a stream is its body, one flow. Those of a dynamic stage are built at run time.
	Children []*Shape        `json:"stages,omitempty"`
	Hooks    map[Hook]*Shape `json:"hooks,omitempty"`
	// Funcs lists the node's computations in alphabetical order.
	Funcs    []string      `json:"funcs,omitempty"`
	Params   Data          `json:"params,omitempty"`
	Required []string      `json:"required,omitempty"`
	Strategy Strategy      `json:"strategy,omitempty"`
	Timeout  time.Duration `json:"timeout,omitempty"`

	HasCancel bool   `json:"cancel,omitempty"`
	Retry     Retry  `json:"retry,omitzero"`
	Once      bool   `json:"once,omitempty"`
	Inline    bool   `json:"inline,omitempty"`
	TaskQueue string `json:"task_queue,omitempty"`

	Limit    int  `json:"limit,omitempty"`
	FailFast bool `json:"fail_fast,omitempty"`
	// KeepIfFailed leaves a failed group as it is when the flow is undone.
	KeepIfFailed bool `json:"keep_if_failed,omitempty"`
	// Item is the parameter that holds the item of a for_each.
	Item string `json:"item,omitempty"`

	Trigger Trigger `json:"trigger,omitzero"`
	// Config belongs to a custom kind.
	Config json.RawMessage `json:"config,omitempty"`
}

// Retry says how often a stage's own failure is tried again. It covers execute and cancel.
type Retry struct {
	// Attempts counts the first one too.
	Attempts int `json:"attempts,omitempty"`
	// Backoff is the pause after the first failure, one second by default. It doubles each time.
	Backoff time.Duration `json:"backoff,omitempty"`
	// MaxBackoff caps the pause. The default is a hundred times Backoff.
	MaxBackoff time.Duration `json:"max_backoff,omitempty"`
}

// Has reports whether the node has the named computation.
func (s *Shape) Has(name string) bool { return slices.Contains(s.Funcs, name) }

// Walk visits the node and all below it, hooks included, parents first.
func (s *Shape) Walk(visit func(*Shape)) {
	visit(s)
	for _, child := range s.Children {
		child.Walk(visit)
	}
	for _, hook := range Hooks() {
		if node := s.Hooks[hook]; node != nil {
			node.Walk(visit)
		}
	}
}

// CheckParams reports the first required parameter that params lacks.
func (s *Shape) CheckParams(params Source) error {
	for _, name := range s.Required {
		value, err := params.Get(name)
		if err != nil {
			return err
		}
		if value == nil || string(value) == "null" {
			return fmt.Errorf("flow %s needs the parameter %q", s.ID, name)
		}
	}
	return nil
}

// ChildRef is the name of the code of a node's child, or of its hook if hook is not empty.
func ChildRef(parent string, hook Hook, child *Shape) string {
	switch {
	case child.Ref != "":
		return child.Ref
	case hook != "":
		return parent + "/" + string(hook) + ":" + child.ID
	default:
		return parent + "/" + child.ID
	}
}
