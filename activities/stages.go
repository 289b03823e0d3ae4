// Package activities holds the side effects of a run: calling a stage's code,
// lending it files, and carrying messages between runs and the queues.
package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/sluiceflow/sluice/activities/stagelog"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/values"
)

// Stages runs the calls that runs make.
type Stages struct {
	Project names.Project
	// Catalogs yields the flows in which a call's code is looked for, best first.
	Catalogs func(ctx context.Context, call *workflows.Call) iter.Seq2[*flow.Catalog, error]
	Layers   *Layers
	// Heartbeat tells Temporal that the activity of ctx is alive.
	Heartbeat func(ctx context.Context) error
	// Store holds files and logs. Without one, stages get no files and their output is dropped.
	Store   store.Store
	Logger  *slog.Logger
	Metrics client.MetricsHandler
	// Intercept, if set, can answer a call in place of its code. The test kit uses it.
	Intercept func(call workflows.Call, code *flow.Code) *flow.Code

	running atomic.Int64
	shelf   shelf
}

// Activity is the dynamic activity, which lets each stage have its own activity type.
// A stage's failure fails the activity, for the Web UI to show, and carries the result.
func (s *Stages) Activity(ctx context.Context, args converter.EncodedValues) (workflows.Result, error) {
	var call workflows.Call
	if err := args.Get(&call); err != nil {
		return workflows.Result{}, fmt.Errorf("read call: %w", err)
	}
	ctx, stop := s.keepAlive(ctx)
	defer stop()
	result, err := s.call(ctx, call, int(activity.GetInfo(ctx).Attempt)-1)
	if err != nil || result.Failure == nil {
		return result, err
	}
	return workflows.Result{}, temporal.NewApplicationErrorWithOptions(result.Failure.Message, result.Failure.Type, temporal.ApplicationErrorOptions{
		NonRetryable: true, Details: []any{result},
	})
}

// Inline is the local activity of inline stages and of computations.
func (s *Stages) Inline(ctx context.Context, call workflows.Call) (workflows.Result, error) {
	return s.call(ctx, call, 0)
}

// batchTime ends a batch of slow stages, so that the run gets to record them and to notice a cancellation.
const batchTime = 100 * time.Millisecond

// Batch is the local activity of a row of inline stages.
func (s *Stages) Batch(ctx context.Context, calls []workflows.Call) (results []workflows.Result, err error) {
	var written flow.Changes
	began, size := time.Now(), 0
	for _, call := range calls {
		if size > 0 {
			call.Data.Changes = values.Merge(call.Data.Changes, written)
		}
		result, err := s.call(ctx, call, 0)
		// A stage that was cut off may have done part of its work, so the run must not go on without it.
		if err != nil && (len(results) == 0 || ctx.Err() != nil) {
			return nil, err
		} else if err != nil {
			break
		}
		results = append(results, result)
		if result.Size() > 0 {
			written, size = values.Merge(written, result.Changes), size+result.Size()
		}
		if result.Failure != nil || size > workflows.BatchOutput || time.Since(began) > batchTime || ctx.Err() != nil {
			break
		}
	}
	return results, nil
}

// Check runs a wait's check for the sweep.
func (s *Stages) Check(ctx context.Context, call workflows.Call) (holds bool, err error) {
	result, err := s.call(ctx, call, 0)
	if err == nil && result.Failure != nil {
		err = result.Failure
	}
	return string(result.Value) == "true", err
}

// call makes one attempt. An error means that the stage had no fair try, and is to be run again.
func (s *Stages) call(ctx context.Context, call workflows.Call, cutOff int) (workflows.Result, error) {
	began := time.Now()
	s.running.Add(1)
	defer s.running.Add(-1)
	a := &attempt{call: call, logger: s.Logger}
	loans := &loans{ctx: ctx, store: s.Store, shelf: &s.shelf, round: fmt.Sprint(call.Run, "/", call.Round), undoing: call.Method == workflows.MethodCancel}
	defer loans.release()
	params, data, err := s.preparePatiently(ctx, a, loans)
	if missing, ok := errors.AsType[*flow.Failure](err); ok {
		return workflows.Result{Failure: missing}, nil
	} else if err != nil && errors.Is(context.Cause(ctx), errStopped) {
		return workflows.Result{Stopped: true, CutOff: cutOff, Failure: flow.NewFailure(errStopped)}, nil
	} else if err != nil {
		return workflows.Result{}, s.delay(call, err)
	}
	info := infoOf(call, cutOff)
	info.Logger = s.Logger.With("run", call.Run, "stage", call.Path)
	// A check runs on every sweep, and would fill the store with its output.
	if s.Store != nil && !info.Sweep {
		log := stagelog.NewWriter(s.Store, s.Project.WorkflowID(call.Run), stagelog.Attempt{
			Stage: call.Path, Method: call.Method, Round: call.Round, Attempt: info.Attempt, Started: began,
		})
		defer a.closeLog(log)
		info.Log = log
	}
	a.ctx, a.logger = flow.NewContext(ctx, info, params, data), info.Logger
	a.unfair = func() error { return cmp.Or(loans.trouble(), abandoned(ctx)) }

	result, err := a.run()
	if err != nil {
		return result, s.delay(call, err)
	}
	result.CutOff = cutOff
	loans.vouchFor(&result)
	loans.takeBack(&result)
	s.count(call, result, time.Since(began))
	return result, nil
}

// preparePause is the time between tries to prepare a call that gets no second attempt.
const preparePause = time.Second

func (s *Stages) preparePatiently(ctx context.Context, a *attempt, loans *loans) (params, data flow.Source, err error) {
	for told := false; ; told = true {
		params, data, err = s.prepare(ctx, a, loans)
		if _, final := errors.AsType[*flow.Failure](err); err == nil || final || !a.call.Once {
			return params, data, err
		}
		if !told {
			s.Logger.Warn("a stage waits for what it needs", "run", a.call.Run, "stage", a.call.Path, "cause", err)
		}
		select {
		case <-ctx.Done():
			return nil, nil, err
		case <-time.After(preparePause):
		}
	}
}

// prepare finds the call's code and values.
func (s *Stages) prepare(ctx context.Context, a *attempt, loans *loans) (params, data flow.Source, err error) {
	if err := s.find(ctx, a); err != nil {
		return nil, nil, err
	}
	if params, data, err = s.Layers.sources(ctx, a.call); err != nil {
		return nil, nil, err
	}
	params, data = loans.over(params), loans.over(data)
	// Otherwise files are fetched when they are read, which would use up the stage's time, or its one attempt.
	if a.call.Once || a.call.Timeout > 0 {
		err = loans.fetchAll(params, data)
	}
	return params, data, err
}

func (s *Stages) delay(call workflows.Call, cause error) error {
	if !errors.Is(cause, context.Canceled) {
		s.Logger.Warn("a stage was cut off; it runs again if its run goes on", "run", call.Run, "stage", call.Path, "cause", cause)
	}
	// Temporal takes an error that wraps a cancellation for a cancelled activity.
	return errors.New(cause.Error())
}

// find looks up the call's code by name. Nothing in a call can supply code.
func (s *Stages) find(ctx context.Context, a *attempt) error {
	for catalog, err := range s.Catalogs(ctx, &a.call) {
		if err != nil {
			return err
		}
		if code := catalog.Code(a.call.Ref); code != nil && hasMethod(code, a.call.Method) {
			if a.code, a.catalog = code, catalog; s.Intercept != nil {
				a.code = s.Intercept(a.call, code)
			}
			return nil
		}
	}
	return &flow.Failure{
		Type:    "NotRegistered",
		Message: fmt.Sprintf("the %s of stage %s is not registered on this worker; put it back, then retry the run", a.call.Method, a.call.Ref),
	}
}

func hasMethod(code *flow.Code, method string) bool {
	switch method {
	case workflows.MethodExecute:
		return code.Execute != nil
	case workflows.MethodCancel:
		return code.Cancel != nil
	default:
		return code.Funcs[method] != nil
	}
}

func infoOf(call workflows.Call, cutOff int) flow.Info {
	started := call.Started
	if zone, err := time.LoadLocation(call.TimeZone); err == nil {
		started = started.In(zone)
	}
	return flow.Info{
		RunID: call.Run, Flow: call.Flow, FlowID: path.Join(call.Flow, call.Within), Stage: call.StageID(), Path: call.Path,
		Attempt: call.Tried + cutOff + 1, Key: call.Key, Started: started, Sweep: call.Method == flow.FuncCheck,
	}
}

func (s *Stages) count(call workflows.Call, result workflows.Result, took time.Duration) {
	status, failed := flow.Success, result.Failure != nil
	switch {
	case s.Metrics == nil:
		return
	case call.Method == workflows.MethodCancel && failed:
		status = flow.CancellationFailed
	case call.Method == workflows.MethodCancel:
		status = flow.Cancelled
	case call.Method != workflows.MethodExecute:
		return
	case failed:
		status = flow.Failed
	case result.Recovered:
		status = flow.Recovered
	}
	metrics := s.Metrics.WithTags(map[string]string{"flow": call.Flow, "stage": strings.TrimPrefix(call.Ref, call.Flow+"/"), "status": string(status)})
	metrics.Counter("sluice_stages").Inc(1)
	metrics.Timer("sluice_stage_duration").Record(took)
}
