package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// State is all that a run remembers: the outcome of each call that it made.
// Interpreting the shape again over a state repeats no call and reaches the same
// point. That is how a run continues as new, and how a closed one is retried or undone.
type State struct {
	// Seed makes the idempotency keys differ from those of any other run.
	Seed    string    `json:"seed"`
	Started time.Time `json:"started"`
	Root    *record   `json:"root"`
	// Cancelled is set once the run has been told to undo itself.
	Cancelled bool `json:"cancelled,omitempty"`
	// NotBefore lets the stages of a terminated attempt stop before the next attempt begins.
	NotBefore time.Time      `json:"not_before,omitzero"`
	Attempts  []flow.Attempt `json:"attempts,omitempty"`

	Taken []flow.Consumed `json:"taken,omitempty"`
	// Queued is set once the run has dealt with the queues, which must then hear of its end.
	Queued bool  `json:"queued,omitempty"`
	Tokens int64 `json:"tokens,omitempty"`
	Waits  int   `json:"waits,omitempty"`

	// Unsettled holds the paths of the waits that have ended and whose cascade has not.
	Unsettled map[string]bool `json:"unsettled,omitempty"`
	// Winners and Streams hold, by path, what outlives an undo: the child of any that
	// took arrivals, and the batches that a stream has committed.
	Winners map[string]string   `json:"winners,omitempty"`
	Streams map[string]*outcome `json:"streams,omitempty"`

	Undone int `json:"undone,omitempty"`
	// Bound is at least the compressed size of the state.
	Bound int  `json:"bound,omitempty"`
	Full  bool `json:"full,omitempty"`
}

// record is the memory of one step. Times are milliseconds after the run's start, plus one so that zero means unset.
type record struct {
	Began int64 `json:"began,omitempty"`
	Ended int64 `json:"ended,omitempty"`
	// Halt is why the step never began.
	Halt *fault `json:"halt,omitempty"`
	// Resumed is true for a step that began in an earlier attempt, and so is never skipped.
	Resumed bool `json:"resumed,omitempty"`
	// Round grows when work that was undone is done again, which needs new idempotency keys.
	Round    int                   `json:"round,omitempty"`
	Undone   int                   `json:"undone,omitempty"`
	Calls    map[string]*outcome   `json:"calls,omitempty"`
	Children []*record             `json:"children,omitempty"`
	Hooks    map[flow.Hook]*record `json:"hooks,omitempty"`
}

// outcome is the memory of one call, over all its attempts.
type outcome struct {
	Done bool `json:"done,omitempty"`
	flow.Changes
	Value     json.RawMessage `json:"value,omitempty"`
	Fault     *fault          `json:"fault,omitempty"`
	Recovered bool            `json:"recovered,omitempty"`
	Undo      bool            `json:"undo,omitempty"`

	// These matter only until the call is done.
	Calling  bool      `json:"calling,omitempty"`
	Tried    int       `json:"tried,omitempty"`
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

func (r *record) isNew() bool { return r.Began == 0 && r.Halt == nil && !r.Resumed }

func (r *record) call(name string) *outcome {
	if r.Calls == nil {
		r.Calls = map[string]*outcome{}
	}
	if r.Calls[name] == nil {
		r.Calls[name] = &outcome{}
	}
	return r.Calls[name]
}

func (o *outcome) finish(fault *fault) {
	*o = outcome{Done: true, Changes: o.Changes, Value: o.Value, Fault: fault, Recovered: o.Recovered, Undo: o.Undo}
}

func (o *outcome) err() error {
	if o.Fault == nil {
		return nil
	}
	return o.Fault
}

// fault is a failure, and where it came from if the step was stopped from above.
type fault struct {
	flow.Failure
	// Stop is the level of the step that stopped the work, or zero for the work's own failure.
	Stop int `json:"stop,omitempty"`
}

// runLevel is the level of the run itself. The root step is one below it.
const runLevel = 1

func newFault(step *Step, kind, format string, args ...any) *fault {
	return &fault{Failure: flow.Failure{Stage: step.path, Type: kind, Message: fmt.Sprintf(format, args...)}}
}

// faultOf keeps a fault from further down as it is, and blames any other error on step.
func faultOf(step *Step, err error) *fault {
	var known *fault
	if err == nil || errors.As(err, &known) {
		return known
	}
	failure := flow.NewFailure(err) //workflowcheck:ignore it only reads the error
	failure.Stage = step.path
	return &fault{Failure: *failure}
}
