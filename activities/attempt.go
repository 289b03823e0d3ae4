package activities

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows"
)

// attempt is one try of one call, with the listeners and the recover that belong to it.
type attempt struct {
	call    workflows.Call
	code    *flow.Code
	catalog *flow.Catalog
	ctx     *flow.Context
	logger  *slog.Logger
	// unfair returns the trouble of the worker's own, if any, that explains a failure.
	unfair func() error
}

func (a *attempt) run() (result workflows.Result, err error) {
	var failure error
	switch a.call.Method {
	case workflows.MethodExecute:
		failure = a.execute(&result)
	case workflows.MethodCancel:
		failure = a.cancel()
	default:
		failure = a.limited(func(ctx *flow.Context) (err error) {
			result.Value, err = a.compute(ctx)
			return err
		})
	}
	if failure != nil {
		if err := a.unfair(); err != nil {
			return result, err
		}
	}
	result.Stopped = failure != nil && errors.Is(context.Cause(a.ctx), errStopped)
	if failure == nil || !a.call.More || result.Stopped {
		a.conclude(&result, failure)
	}
	if failure != nil {
		result.Failure = flow.NewFailure(failure)
	}
	a.collect(&result)
	return result, nil
}

func (a *attempt) execute(result *workflows.Result) error {
	if a.call.Tried == 0 {
		a.logger.Debug("stage started")
		a.tell("on_start", a.code.OnStart)
	}
	failure := a.limited(a.code.Execute)
	result.Undo = leavesWork(failure)
	if failure == nil || a.call.More || a.code.Recover == nil || a.ctx.Err() != nil || a.unfair() != nil {
		return failure
	}
	a.logger.Debug("stage failed and tries to recover", "error", failure)
	if err := a.limited(a.recover); err != nil {
		result.Undo = result.Undo || leavesWork(err)
		return fmt.Errorf("%w\nrecover ran after: %w", err, failure)
	}
	result.Recovered = true
	return nil
}

// recover has a key of its own: under the execute's, a service would answer with that call's failure.
func (a *attempt) recover(ctx *flow.Context) error {
	own, sum := *ctx, sha256.Sum256([]byte(ctx.Key+"\x00recover"))
	own.Key = hex.EncodeToString(sum[:16])
	return a.code.Recover(&own)
}

func (a *attempt) cancel() error {
	failure := a.limited(a.code.Cancel)
	if flow.IsAfterWork(failure) {
		a.logger.Warn("the undo worked, and its output was dropped", "error", failure)
		return nil
	}
	return failure
}

// conclude tells the listeners of a call's last attempt.
func (a *attempt) conclude(result *workflows.Result, failure error) {
	with := func(listener func(*flow.Context, error) error) flow.Action {
		if listener == nil {
			return nil
		}
		return func(ctx *flow.Context) error { return listener(ctx, failure) }
	}
	switch executed := a.call.Method == workflows.MethodExecute; {
	case executed && failure == nil:
		a.logger.Debug("stage succeeded", "recovered", result.Recovered)
		a.tell("on_success", a.code.OnSuccess)
	case executed:
		a.logger.Debug("stage failed", "error", failure)
		a.tell("on_error", with(a.code.OnError))
		if decide := a.code.CancelIfFailed; decide != nil {
			a.tell("cancel_if_failed", func(ctx *flow.Context) error {
				result.Undo = decide(ctx) || result.Undo
				return nil
			})
		}
	case a.call.Method != workflows.MethodCancel:
	case failure == nil:
		a.logger.Debug("stage undone")
		a.tell("on_cancel", a.code.OnCancel)
	default:
		a.logger.Debug("stage's undo failed", "error", failure)
		a.tell("on_cancel_error", with(a.code.OnCancelError))
	}
}

func (a *attempt) tell(name string, listener flow.Action) {
	if listener == nil {
		return
	}
	if err := guarded(listener, a.ctx.WithContext(context.WithoutCancel(a.ctx))); err != nil {
		a.logger.Warn("a listener failed", "listener", name, "error", err)
	}
}

// collect puts what the stage wrote into the result, if that is within the limit.
func (a *attempt) collect(result *workflows.Result) {
	changes, limit := a.ctx.Changes(), cmp.Or(a.call.MaxOutput, flow.MaxContext)
	size := changes.Size() + len(result.Value)
	switch {
	case size <= limit:
		result.Changes = changes
	case a.call.Method == workflows.MethodCancel:
		a.logger.Warn("the undo's output is over the limit and was dropped", "size", size, "limit", limit)
	default:
		result.Value, result.Undo, result.Recovered = nil, result.Undo || result.Failure == nil, false
		result.Failure = cmp.Or(result.Failure, &flow.Failure{
			Type:    flow.FailureLimit,
			Message: fmt.Sprintf("its output is %d bytes, over the limit of %d%s; keep large data in files and pass their paths", size, limit, limitReason(limit)),
		})
	}
}

func limitReason(limit int) string {
	switch limit {
	case flow.MaxContext:
		return ""
	case flow.MaxInlineOutput:
		return " for an inline stage"
	default:
		return " for each of this many parallel stages"
	}
}

func (a *attempt) compute(ctx *flow.Context) (json.RawMessage, error) {
	value, err := a.code.Funcs[a.call.Method](ctx)
	if node, isNode := value.(*flow.Node); isNode && node != nil && err == nil {
		value, err = a.catalog.Plan(node)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

var errTimeout = errors.New("timed out")

// limited runs action within the call's timeout. It returns only when action has.
func (a *attempt) limited(action flow.Action) error {
	if a.call.Timeout == 0 {
		return guarded(action, a.ctx)
	}
	ctx, cancel := context.WithTimeoutCause(a.ctx, a.call.Timeout, errTimeout)
	defer cancel()
	err := guarded(action, a.ctx.WithContext(ctx))
	if err != nil && errors.Is(context.Cause(ctx), errTimeout) {
		timeout := flow.NewFailure(context.DeadlineExceeded)
		timeout.Type, timeout.Message = flow.FailureTimeout, "timed out after "+a.call.Timeout.String()
		return timeout
	}
	return err
}

// leavesWork reports whether a call that ended with err has done, or may have done, work to undo.
func leavesWork(err error) bool {
	var failure *flow.Failure
	return flow.IsAfterWork(err) || errors.As(err, &failure) && failure.Type == flow.FailureTimeout
}

func guarded(action flow.Action, ctx *flow.Context) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &flow.Failure{Type: flow.FailurePanic, Message: fmt.Sprintf("panic: %v\n%s", value, debug.Stack())}
		}
	}()
	if err = action(ctx); err != nil {
		_ = flow.NewFailure(err) // the methods of a nil pointer in an error panic, and must do so here
	}
	return err
}

func (a *attempt) closeLog(log io.Closer) {
	if err := log.Close(); err != nil {
		a.logger.Warn("the stage's output could not be stored", "error", err)
	}
}
