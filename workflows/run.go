// Package workflows is the interpreter of flows: the one workflow function that
// runs every tree of nodes. Its code is deterministic and does no I/O.
//
// A program needs it only to add a [Kind] of node.
package workflows

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/workflows/values"
)

// Interpreter runs flows. Its zero value knows the built-in kinds.
type Interpreter struct {
	// Kinds adds kinds of node, by the name that [flow.Custom] uses.
	Kinds map[string]Kind
	// Share offers a layer of values to the stages in this process, which saves them a query.
	Share func(*values.Layer)
	// Observe is given each run as it begins, so that whoever replays a history can read it afterwards.
	Observe func(*Run)
	// Ended is given the report of each run that ends here, but not again in a replay.
	Ended func(*flow.Report)
}

// Knows reports whether the interpreter can run nodes of the named kind.
func (in *Interpreter) Knows(kind string) bool { return in.kind(kind) != nil }

func (in *Interpreter) kind(name string) Kind {
	if kind := builtIn(name); kind != nil {
		return kind
	}
	return in.Kinds[name]
}

func builtIn(name string) Kind {
	switch name {
	case flow.KindStage:
		return stageKind{}
	case flow.KindFlow:
		return flowKind{}
	case flow.KindParallel:
		return parallelKind{}
	case flow.KindDynamic:
		return dynamicKind{}
	case flow.KindForEach:
		return forEachKind{}
	case flow.KindWait:
		return waitKind{}
	case flow.KindStream:
		return streamKind{}
	default:
		return nil
	}
}

// Run is one execution of a flow.
type Run struct {
	interpreter *Interpreter
	id, flow    string
	input       *Input
	state       *State
	// given holds the parameters that the run was started with.
	given flow.Data
	root  *Step
	scope Scope
	gate  *gate
	mail  *mailroom
	// layers holds the layers of values that calls have named.
	layers map[string]*values.Layer
	// planned counts the steps of the shape and of the dynamic stages so far.
	planned int
	// undoAll is set when the run is undone whatever the strategies say.
	undoAll     bool
	hasInline   bool
	unknownKind string
	// changed lists the run's files whose writers went on after they were taken.
	changed []string
	ended   time.Time
}

// Workflow is the workflow function of every flow. It is registered as the
// dynamic workflow, so that a flow's name is its workflow type.
func (in *Interpreter) Workflow(ctx workflow.Context, args converter.EncodedValues) (*flow.Report, error) {
	input := &Input{}
	if err := args.Get(input); err != nil {
		return nil, fmt.Errorf("read the run's input: %w", err)
	}
	info := workflow.GetInfo(ctx)
	run := &Run{
		interpreter: in, id: input.Project.RunID(info.WorkflowExecution.ID), flow: info.WorkflowType.Name, input: input,
		layers: map[string]*values.Layer{},
	}
	run.gate, run.mail = &gate{softEvents: run.softEvents}, &mailroom{run: run}
	run.begin(ctx)
	if in.Observe != nil {
		in.Observe(run)
	}
	if err := run.answerQueries(ctx); err != nil {
		return nil, err
	}
	return run.complete(ctx)
}

func (r *Run) begin(ctx workflow.Context) {
	info, input := workflow.GetInfo(ctx), r.input
	if input.State == nil {
		input.State = &State{}
	}
	r.state = input.State
	if r.state.Root == nil {
		due, _ := workflow.GetTypedSearchAttributes(ctx).GetTime(temporal.NewSearchAttributeKeyTime("TemporalScheduledStartTime"))
		r.state.Seed, r.state.Root = info.OriginalRunID, &record{}
		r.state.Started = cmp.Or(r.state.Started, due, info.WorkflowStartTime).UTC().Truncate(time.Millisecond)
		r.state.Bound = flow.Changes{Set: input.Params}.Size()
	}
	r.given, _ = input.Params.All()
	if input.Arrival != nil {
		r.startWith(*input.Arrival)
	}
	r.plant(cmp.Or(input.Shape, &flow.Shape{ID: r.flow, Kind: flow.KindFlow}))
}

// plant makes the root step.
func (r *Run) plant(shape *flow.Shape) {
	r.root = &Step{
		run: r, shape: shape, record: r.state.Root, id: shape.ID, ref: shape.ID, level: runLevel + 1,
		strategy: cmp.Or(shape.Strategy, flow.CancelOnError), maxOutput: flow.MaxParallelOutput, status: flow.InProgress,
	}
	if r.state.Root.Began == 0 {
		r.state.Bound += Weight(shape)
	}
	r.planned = r.survey(shape)
}

// survey counts the nodes of a shape that the run is to have, and notes whether one is inline or may build one.
func (r *Run) survey(shape *flow.Shape) (count int) {
	shape.Walk(func(node *flow.Shape) {
		count++
		r.hasInline = r.hasInline || node.Inline || node.Kind == flow.KindDynamic
	})
	return count
}

// softEvents is the history length at which the run continues as new when that holds nothing up.
// Doing so costs in step with the number of stages, so a long flow does it less often.
func (r *Run) softEvents() int { return cmp.Or(r.input.HistoryLength, 3_000+r.planned/2) }

func (r *Run) answerQueries(ctx workflow.Context) error {
	return cmp.Or(
		workflow.SetQueryHandler(ctx, ReportQuery, func() (*flow.Report, error) { return r.Report(), nil }),
		workflow.SetQueryHandler(ctx, ResumeQuery, r.Resume),
		workflow.SetQueryHandler(ctx, LayerQuery, func(id string) (flow.Data, error) {
			if r.layers[id] == nil {
				return nil, fmt.Errorf("the run has no values %q", id)
			}
			return r.layers[id].Entries(), nil
		}),
	)
}

// complete interprets the flow until it ends or the history is long enough to start a new one.
func (r *Run) complete(outer workflow.Context) (*flow.Report, error) {
	patient := detach(outer)
	ctx, stop := withStop(patient, runLevel)
	if r.state.Cancelled {
		stop.stop(flow.FailureCancelled, cancelledMessage)
	}
	noticeCancel := func() {
		if outer.Err() != nil {
			r.state.Cancelled = true
			r.stop(patient, stop, flow.FailureCancelled, cancelledMessage)
		}
	}
	noticeCancel()
	workflow.Go(ctx, r.interpret)
	// This coroutine runs first in each workflow task, so no stage starts after a cancellation has come.
	_ = workflow.Await(patient, func() bool {
		noticeCancel()
		return !r.ended.IsZero() && r.gate.stopping == 0 || r.gate.drained()
	})
	if r.ended.IsZero() {
		return nil, workflow.NewContinueAsNewError(patient, r.flow, r.input)
	}
	return r.close(patient)
}

const cancelledMessage = "the run was cancelled"

func (r *Run) interpret(ctx workflow.Context) {
	patient := detach(ctx)
	r.mail.open(patient)
	_ = sleepUntil(patient, r.state.NotBefore, "let the terminated attempt stop")
	if err := r.define(patient); err != nil {
		r.root.fault, r.root.status = faultOf(r.root, err), flow.Failed
	} else {
		r.root.record.Began = cmp.Or(r.root.record.Began, r.clock(ctx))
		_ = r.root.Execute(ctx, &r.scope) // the root step keeps the failure
	}
	r.undoIfCancelled(patient)
	r.handBack(patient)
	// A cancellation can come while the queues are being told. For a success it is then too late.
	if r.state.Cancelled && r.status() == flow.Failed {
		r.undoIfCancelled(patient)
	}
	r.ended = workflow.Now(ctx)
}

// undoIfCancelled undoes a cancelled run, even one whose last stage had already ended.
func (r *Run) undoIfCancelled(ctx workflow.Context) {
	if !r.state.Cancelled {
		return
	}
	r.undoAll = true
	r.root.fault = cmp.Or(r.root.fault, newFault(r.root, flow.FailureCancelled, cancelledMessage))
	_ = r.root.Cancel(ctx, &r.scope) // the root step keeps the failure
	if r.root.status == flow.Failed {
		r.root.status = flow.Cancelled // it failed before any stage began
	}
}

func (r *Run) define(ctx workflow.Context) error {
	if r.input.Shape == nil {
		if err := callLocally(ctx, DefineActivity, "read the flow", r.flow, &r.input.Definition); err != nil {
			return err
		}
		r.plant(r.input.Shape)
	}
	return nil
}

// close ends the workflow. A run that did not succeed fails it, with the report
// in the failure's details, where a client reads it without a worker.
func (r *Run) close(ctx workflow.Context) (*flow.Report, error) {
	report := r.Report()
	r.fit(ctx, report)
	if r.interpreter.Ended != nil && !workflow.IsReplaying(ctx) {
		r.interpreter.Ended(report)
	}
	metrics := workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"flow": r.flow, "status": string(report.Status)})
	metrics.Counter("sluice_runs").Inc(1)
	metrics.Timer("sluice_run_duration").Record(report.Ended.Sub(report.Started))
	if report.Status == flow.Success {
		return report, nil
	}
	if err := workflow.UpsertMemo(ctx, map[string]any{StatusMemo: report.Status}); err != nil {
		return nil, err
	}
	if r.input.Indexed {
		status := temporal.NewSearchAttributeKeyKeyword(names.StatusAttribute).ValueSet(string(report.Status))
		if err := workflow.UpsertTypedSearchAttributes(ctx, status); err != nil {
			return nil, err
		}
	}
	return nil, temporal.NewNonRetryableApplicationError(report.Error, string(report.Status), nil, report)
}

// share returns the view of v that travels, and keeps its layer for the stage that asks for it.
func (r *Run) share(v values.Values) values.View {
	view := v.View()
	if view.Layer != nil {
		r.layers[view.Base] = view.Layer
		if r.interpreter.Share != nil {
			r.interpreter.Share(view.Layer)
		}
	}
	return view
}

// clock and timeOf convert between the present and the times in a record.
func (r *Run) clock(ctx workflow.Context) int64 {
	return max(0, workflow.Now(ctx).Sub(r.state.Started).Milliseconds()) + 1
}

func (r *Run) timeOf(clock int64) time.Time {
	if clock == 0 {
		return time.Time{}
	}
	return r.state.Started.Add(time.Duration(clock-1) * time.Millisecond)
}
