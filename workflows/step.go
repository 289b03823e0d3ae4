package workflows

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

// Kind runs one kind of node. The built-in kinds implement it, and a worker can be given more.
//
// Its methods are workflow code, and they are called again from the top whenever
// a run continues as new or is retried. So they reach the outside only through
// the step's children, [Step.Compute] and [Once], which all remember their outcome.
type Kind interface {
	// Execute does the node's work. Ctx is cancelled when the work must stop.
	Execute(ctx workflow.Context, step *Step, scope *Scope) error
	// Skip is called in place of Execute when the node will not run.
	Skip(ctx workflow.Context, step *Step, scope *Scope)
	// Cancel undoes the work, whether Execute succeeded or not.
	Cancel(ctx workflow.Context, step *Step, scope *Scope) error
}

// Step is one node in one run.
type Step struct {
	run    *Run
	parent *Step
	shape  *flow.Shape
	record *record
	hook   flow.Hook
	id     string
	// path is the step's place in the run, and ref the name of its code.
	path, ref string
	level     int

	params   values.Values
	strategy flow.Strategy
	// maxOutput is the step's share of what the stages that run side by side can write.
	maxOutput int

	children []*Step
	hooks    []*Step
	// executed is true once the kind's Execute has been called.
	executed bool
	undoing  bool
	status   flow.Status
	// chosen is the status that the kind asked for in place of the usual one.
	chosen    flow.Status
	fault     *fault
	undoFault *fault
	// wait is set on a wait or a stream that has begun.
	wait *waitState
	// reserved counts the steps that a dynamic step added to the run's plan.
	reserved int
	// after is the data as a stage left it.
	after values.Values
}

// Shape returns the node's definition.
func (s *Step) Shape() *flow.Shape { return s.shape }

// Status returns the step's current status.
func (s *Step) Status() flow.Status { return s.status }

// SetStatus replaces the status that the end of the current Execute or Cancel would give.
func (s *Step) SetStatus(status flow.Status) { s.chosen = status }

// Params returns the parameters that the step sees.
func (s *Step) Params() flow.Source { return s.params }

// Children returns the steps of the node's children, and those added with [Step.Add].
func (s *Step) Children() []*Step {
	if s.children == nil && !s.repeats() {
		for _, shape := range s.shape.Children {
			s.Add(shape.ID, shape, nil)
		}
	}
	return s.children
}

// repeats reports whether the shape's child is a body that runs many times.
func (s *Step) repeats() bool {
	return s.shape.Kind == flow.KindForEach || s.shape.Kind == flow.KindStream
}

// Add makes a further child, with extra parameters. The same calls must be made in the same order each time.
func (s *Step) Add(id string, shape *flow.Shape, params flow.Data) *Step {
	index := len(s.children)
	if index == len(s.record.Children) {
		s.record.Children = append(s.record.Children, s.run.newRecord(id))
	}
	child := s.below(id, "", shape, s.record.Children[index])
	child.params = child.params.With(flow.Changes{Set: params})
	s.children = append(s.children, child)
	return child
}

func (s *Step) below(id string, hook flow.Hook, shape *flow.Shape, record *record) *Step {
	segment := id
	if hook != "" {
		segment = string(hook) + ":" + id
	}
	return &Step{
		run: s.run, parent: s, shape: shape, record: record, hook: hook, id: id,
		path: strings.TrimPrefix(s.path+"/"+segment, "/"), ref: flow.ChildRef(s.ref, hook, shape), level: s.level + 1,
		params: s.params, strategy: cmp.Or(shape.Strategy, s.strategy), maxOutput: s.maxOutput, status: flow.Pending,
	}
}

// Execute runs the step, unless its condition is false or the work around it has been stopped.
func (s *Step) Execute(ctx workflow.Context, scope *Scope) error {
	if s.record.isNew() {
		noticeDeadlines(ctx)
		gate, inline := s.run.gate, s.shape.Inline || s.shape.Kind != flow.KindStage
		if workflow.Await(ctx, func() bool { return gate.admits(ctx, inline) }) != nil || ctx.Err() != nil {
			s.record.Halt = stopOf(ctx, s)
		}
	}
	if s.record.Halt != nil {
		s.Skip(ctx, scope)
		return s.record.Halt
	}
	s.status = flow.InProgress
	s.record.Began = cmp.Or(s.record.Began, s.run.clock(ctx))
	wanted, err := s.prepare(ctx, scope)
	if err == nil && !wanted {
		s.Skip(ctx, scope)
		return nil
	}
	if err == nil {
		err = s.executeKind(ctx, scope)
	} else {
		err = s.failToBegin(ctx, scope, err)
	}
	s.record.Ended = cmp.Or(s.record.Ended, s.run.clock(ctx))
	if s.fault = s.claim(err); s.fault != nil {
		s.conclude(flow.Failed)
		return s.fault
	}
	s.conclude(flow.Success)
	return nil
}

// failToBegin deals with a condition or parameters that could not be computed. A flow follows its strategy, so that its hooks tell of it.
func (s *Step) failToBegin(ctx workflow.Context, scope *Scope, err error) error {
	SkipAll(ctx, s.Children(), scope)
	if s.shape.Kind != flow.KindFlow || faultOf(s, err).Stop != 0 {
		return err
	}
	s.executed = true
	return s.followStrategy(ctx, scope, err)
}

// prepare settles the step's condition and parameters.
func (s *Step) prepare(ctx workflow.Context, scope *Scope) (wanted bool, err error) {
	if s.kind() == nil {
		s.run.unknownKind = s.shape.Kind
		return false, newFault(s, flow.FailureError, "the worker knows no node kind %q", s.shape.Kind)
	}
	wanted = true
	if err := s.Compute(ctx, scope, flow.FuncIf, &wanted); err != nil || !wanted {
		return false, err
	}
	if err := s.setParams(ctx, scope); err != nil {
		return false, err
	}
	return true, s.shape.CheckParams(s.params)
}

func (s *Step) setParams(ctx workflow.Context, scope *Scope) error {
	// What a run is given is there for its defaults to read, and wins over them.
	var given flow.Changes
	if s.parent == nil {
		given.Set = s.run.given
	}
	s.params = s.params.With(given)
	var computed flow.Data
	err := s.Compute(ctx, scope, flow.FuncParams, &computed)
	s.params = s.params.With(flow.Changes{Set: s.shape.Params}).With(flow.Changes{Set: computed}).With(given)
	if s.params.Size() > flow.MaxContext {
		return tooLarge("the parameters", s.params.Size())
	}
	return err
}

func (s *Step) executeKind(ctx workflow.Context, scope *Scope) error {
	s.executed = true
	// A stage's timeout is its worker's to keep, so that the stage has really stopped when it is reported.
	// A stream's covers only its waiting, so that no batch is cut short.
	if s.shape.Kind == flow.KindStage || s.shape.Kind == flow.KindStream {
		return s.kind().Execute(ctx, s, scope)
	}
	return s.inTime(ctx, func(ctx workflow.Context) error { return s.kind().Execute(ctx, s, scope) })
}

func (s *Step) began() time.Time { return s.run.timeOf(s.record.Began) }

// claim makes a stop that the step itself caused, such as its timeout, the step's own failure.
func (s *Step) claim(err error) *fault {
	found := faultOf(s, err)
	if found != nil && found.Stop >= s.level {
		return &fault{Failure: found.Failure}
	}
	return found
}

// interrupted reports whether the step failed only because it was stopped from above.
func (s *Step) interrupted() bool { return s.fault != nil && s.fault.Stop != 0 }

func (s *Step) conclude(status flow.Status) {
	s.status, s.chosen, s.undoing = cmp.Or(s.chosen, status), "", false
}

// Skip marks the step as one that will not run.
func (s *Step) Skip(ctx workflow.Context, scope *Scope) {
	s.status = flow.Skipped
	ctx = detach(ctx)
	if hasSkipHook(s.shape) {
		// The hook makes do with the parameters that can be had: what they are computed from may never have been written.
		_ = s.setParams(ctx, scope)
	}
	if kind := s.kind(); kind != nil {
		kind.Skip(ctx, s, scope)
	}
}

func hasSkipHook(shape *flow.Shape) bool {
	return shape.Hooks[flow.HookSkip] != nil || slices.ContainsFunc(shape.Children, hasSkipHook)
}

// Cancel undoes the step if it ran and has not been undone. Nothing can interrupt it.
func (s *Step) Cancel(ctx workflow.Context, scope *Scope) error {
	if s.status == flow.CancellationFailed {
		return s.undoFault
	}
	if !s.executed || s.status == flow.Cancelled || s.status == flow.Skipped {
		return nil
	}
	s.undoing = true
	if s.undoFault = faultOf(s, s.kind().Cancel(detach(ctx), s, scope)); s.undoFault != nil {
		s.conclude(flow.CancellationFailed)
		return s.undoFault
	}
	s.conclude(flow.Cancelled)
	return nil
}

func (s *Step) kind() Kind { return s.run.interpreter.kind(s.shape.Kind) }

// instance names one repetition of a body.
func (s *Step) instance(index int) string { return s.id + "[" + strconv.Itoa(index) + "]" }

// walk visits the step and those below it, parents first, for as long as visit says to go deeper.
func (s *Step) walk(visit func(*Step) (deeper bool)) {
	if !visit(s) {
		return
	}
	for _, child := range s.children {
		child.walk(visit)
	}
	for _, hook := range s.hooks {
		hook.walk(visit)
	}
}
