package workflows

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/workflows/values"
)

// forever stands for no time limit, which Temporal cannot express.
const forever = 100 * 365 * 24 * time.Hour

// Compute puts the result of one of the node's computations into result. It
// runs once, on the worker. Result is left alone if the node has no such computation.
func (s *Step) Compute(ctx workflow.Context, scope *Scope, name string, result any) error {
	if !s.shape.Has(name) {
		return nil
	}
	outcome := s.perform(ctx, name, scope.data, values.Values{})
	if outcome.Fault != nil {
		return outcome.Fault
	}
	return unmarshal(outcome.Value, result)
}

// Once calls do the first time that a step reaches the given key, and gives the
// same outcome ever after. Do can use timers, activities and child workflows.
// The run does not continue as new while do is busy.
func Once[T any](ctx workflow.Context, step *Step, key string, do func(ctx workflow.Context) (T, error)) (result T, err error) {
	outcome := step.record.call("once:" + key)
	if !outcome.Done {
		if err = step.run.gate.enter(ctx); err == nil {
			result, err = do(ctx)
			step.run.gate.leave(ctx)
		}
		step.remember(ctx, outcome, result, err)
	}
	err = recall(outcome, &result)
	return result, err
}

// remember makes a JSON value or an error the outcome.
func (s *Step) remember(ctx workflow.Context, outcome *outcome, value any, err error) {
	if temporal.IsCanceledError(err) {
		err = stopOf(ctx, s)
	}
	raw, encodeErr := marshal(value)
	outcome.Value = raw
	outcome.finish(faultOf(s, cmp.Or(err, encodeErr)))
	if full := s.run.charge(ctx, s, len(raw)); full != nil {
		outcome.Value, outcome.Fault = nil, full
	}
}

func recall(outcome *outcome, into any) error {
	if outcome.Value == nil {
		return outcome.err()
	}
	return cmp.Or(unmarshal(outcome.Value, into), outcome.err())
}

// perform makes a call until it succeeds or runs out of attempts, unless it has been made before.
func (s *Step) perform(ctx workflow.Context, method string, data, later values.Values) *outcome {
	outcome := s.record.call(method)
	for !outcome.Done {
		if sleepUntil(ctx, outcome.RetryAt, "retry "+s.path) != nil {
			s.interrupt(ctx, outcome)
			break
		}
		call := s.newCall(method, data.With(outcome.Changes))
		call.Later = s.run.share(later)
		call.Tried, call.More = outcome.Tried, outcome.Failures+1 < s.shape.Retry.Attempts && isStageMethod(method)
		if result, sent := s.attempt(ctx, call, outcome); sent {
			s.absorb(ctx, outcome, call, result)
		} else {
			s.interrupt(ctx, outcome)
		}
	}
	return outcome
}

func (s *Step) interrupt(ctx workflow.Context, outcome *outcome) {
	outcome.Undo = outcome.Undo || outcome.Calling || outcome.Tried > 0
	outcome.finish(stopOf(ctx, s))
}

// absorb takes in the result of one attempt, and ends the call unless it is to be tried again.
func (s *Step) absorb(ctx workflow.Context, outcome *outcome, call Call, result Result) {
	before := outcome.Changes
	outcome.Changes, outcome.Value = values.Merge(before, result.Changes), result.Value
	outcome.Tried += result.CutOff + 1
	outcome.Recovered, outcome.Undo = result.Recovered, outcome.Undo || result.Undo
	var failed *fault
	if result.Failure != nil {
		failed = &fault{Failure: *result.Failure}
		failed.Stage = s.path
	}
	outcome.Fault = failed
	if full := s.run.charge(ctx, s, weight(result)); full != nil {
		outcome.Changes, outcome.Value = before, nil
		// An undo that worked stays done although what it wrote is dropped.
		if failed != nil {
			failed.abridge()
		} else if call.Method != MethodCancel {
			failed, outcome.Undo, call.More = full, true, false
		}
	}
	switch {
	case result.Stopped:
		s.interrupt(ctx, outcome)
	case failed != nil && call.More && failed.Type != flow.FailureInterrupted:
		outcome.RetryAt = workflow.Now(ctx).Add(backoff(s.shape.Retry, outcome.Failures))
		outcome.Failures++
	default:
		outcome.finish(failed)
	}
}

func weight(result Result) int {
	size := result.Size() + len(result.Value)
	if result.Failure != nil {
		raw, _ := marshal(result.Failure)
		size += len(raw)
	}
	return size
}

func backoff(retry flow.Retry, failures int) time.Duration {
	pause := cmp.Or(retry.Backoff, time.Second)
	limit := cmp.Or(retry.MaxBackoff, 100*pause)
	for ; failures > 0 && pause < limit; failures-- {
		pause *= 2
	}
	return min(pause, limit)
}

func isStageMethod(method string) bool { return method == MethodExecute || method == MethodCancel }

func (s *Step) newCall(method string, data values.Values) Call {
	run := s.run
	call := Call{
		Run: run.id, Flow: run.flow, Version: run.input.Version, Started: run.state.Started, TimeZone: run.input.TimeZone,
		Round: len(run.state.Attempts), Ref: s.ref, Path: s.path, Within: s.within(), Method: method, Key: s.key(method),
		Params: run.share(s.params), Data: run.share(data),
	}
	if isStageMethod(method) {
		call.Timeout, call.Once = s.shape.Timeout, s.shape.Once && method == MethodExecute
	}
	if s.inline(method) {
		call.MaxOutput = flow.MaxInlineOutput
	} else if s.maxOutput < flow.MaxContext {
		call.MaxOutput = s.maxOutput
	}
	return call
}

// within is the path of the innermost nested flow around the step.
func (s *Step) within() string {
	for around := s.parent; around != nil; around = around.parent {
		if around.shape.Kind == flow.KindFlow {
			return around.path
		}
	}
	return ""
}

func (s *Step) key(method string) string {
	source := s.run.state.Seed + "\x00" + s.path + "\x00" + method
	for step := s; step != nil; step = step.parent {
		source += "\x00" + strconv.Itoa(step.record.Round)
	}
	sum := sha256.Sum256([]byte(source))
	return hex.EncodeToString(sum[:16])
}

// inline reports whether a call is a local activity. Computations are, except
// those whose result can be large.
func (s *Step) inline(method string) bool {
	if isStageMethod(method) {
		return s.shape.Inline
	}
	return method != flow.FuncItems && method != flow.FuncPlan && method != flow.FuncParams
}

// attempt makes one attempt and waits for it to end, even when ctx is cancelled meanwhile.
func (s *Step) attempt(ctx workflow.Context, call Call, outcome *outcome) (result Result, sent bool) {
	gate := s.run.gate
	inline := s.inline(call.Method)
	enter := gate.enter
	if inline {
		enter = gate.enterInline
	}
	if enter(ctx) != nil {
		return result, false
	}
	outcome.Calling = true
	var err error
	if inline {
		err = callLocally(ctx, InlineActivity, s.label(call.Method), call, &result)
		gate.leaveInline(ctx, weight(result))
	} else {
		err = workflow.ExecuteActivity(s.activityOptions(ctx, call.Method), s.label(call.Method), call).Get(ctx, &result)
		gate.leave(ctx)
	}
	outcome.Calling = false
	if err != nil {
		result = s.resultOf(ctx, err)
	}
	return result, true
}

// label is the activity type, by which the Web UI shows a call.
func (s *Step) label(method string) string {
	switch method {
	case MethodExecute:
		return s.id
	case MethodCancel:
		return s.id + " (undo)"
	default:
		return s.id + " (" + method + ")"
	}
}

func (s *Step) activityOptions(ctx workflow.Context, method string) workflow.Context {
	options := workflow.ActivityOptions{
		StartToCloseTimeout: forever,
		HeartbeatTimeout:    HeartbeatTimeout,
		WaitForCancellation: true,
		// The server retries only what a worker's death cut off. A stage's own failure is final there.
		RetryPolicy: promptRetry(),
	}
	if s.path != s.id {
		options.Summary = s.path
	}
	if isStageMethod(method) && s.shape.TaskQueue != "" {
		options.TaskQueue = s.run.input.Project.TaskQueue(s.shape.TaskQueue)
	}
	if method == MethodExecute && s.shape.Once {
		options.RetryPolicy.MaximumAttempts = 1
	}
	return workflow.WithActivityOptions(ctx, options)
}

func promptRetry() *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 5 * time.Second}
}

// handOverPause gives a stopping worker the time to stop polling.
const handOverPause = 100 * time.Millisecond

// callLocally runs a local activity to its end even when ctx is cancelled, since a cancelled one cannot be waited for.
// So only a stopping worker cancels it, and a timer then ends the workflow task, which passes the run to the next worker.
func callLocally[In, Out any](ctx workflow.Context, activity, summary string, input In, result *Out) error {
	ctx = workflow.WithLocalActivityOptions(detach(ctx), workflow.LocalActivityOptions{
		StartToCloseTimeout: forever, RetryPolicy: promptRetry(), Summary: summary,
	})
	for {
		if err := workflow.ExecuteLocalActivity(ctx, activity, input).Get(ctx, result); !temporal.IsCanceledError(err) {
			return err
		}
		_ = sleepUntil(ctx, workflow.Now(ctx).Add(handOverPause), "wait for the next worker") // ctx is never cancelled
	}
}

// errand runs one of the engine's own short activities until it succeeds.
func errand(ctx workflow.Context, name string, args ...any) workflow.Future {
	options := workflow.ActivityOptions{StartToCloseTimeout: HeartbeatTimeout, RetryPolicy: promptRetry()}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(detach(ctx), options), name, args...)
}

// resultOf reads the result that a failed activity carries. One without a result
// lost its worker, never got one, or was failed from outside.
func (s *Step) resultOf(ctx workflow.Context, err error) (result Result) {
	var failed *temporal.ApplicationError
	if errors.As(err, &failed) && failed.HasDetails() && failed.Details(&result) == nil { //workflowcheck:ignore it only decodes
		return result
	}
	message := "its worker stopped while it ran, and a stage marked once is not run again"
	if !s.shape.Once {
		message = text.Cut("Temporal ended it without a result: "+cmp.Or(errors.Unwrap(err), err).Error(), flow.MaxErrorMessage)
	}
	return Result{Stopped: ctx.Err() != nil, Undo: true, Failure: &flow.Failure{Type: flow.FailureInterrupted, Message: message}}
}
