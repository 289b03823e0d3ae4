package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// stopper cancels a context and keeps the reason, so that interrupted work can say who stopped it.
type stopper struct {
	outer  *stopper
	level  int
	cancel workflow.CancelFunc
	reason *fault
	// pending is true once [Run.stop] has been asked for.
	pending bool
	// noticeDeadline, if set, stops the work if its time is up.
	noticeDeadline func()
}

type stopperKey struct{}

func withStop(ctx workflow.Context, level int) (workflow.Context, *stopper) {
	outer, _ := ctx.Value(stopperKey{}).(*stopper)
	ctx, cancel := workflow.WithCancel(ctx)
	stop := &stopper{outer: outer, level: level, cancel: cancel}
	return workflow.WithValue(ctx, stopperKey{}, stop), stop
}

// detach returns a context that nothing outside it can stop.
func detach(ctx workflow.Context) workflow.Context {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return workflow.WithValue(ctx, stopperKey{}, (*stopper)(nil))
}

func (s *stopper) stop(kind, message string) {
	if s.reason == nil {
		s.reason = &fault{Failure: flow.Failure{Type: kind, Message: message}, Stop: s.level}
		s.cancel()
	}
}

// stopOf says why step's cancelled context was stopped. The outermost reason counts.
func stopOf(ctx workflow.Context, step *Step) *fault {
	reason := fault{Failure: flow.Failure{Type: flow.FailureInterrupted, Message: "interrupted"}, Stop: step.level - 1}
	for stop, _ := ctx.Value(stopperKey{}).(*stopper); stop != nil; stop = stop.outer {
		if stop.reason != nil {
			reason = *stop.reason
		}
	}
	reason.Stage = step.path
	return &reason
}

func sleepUntil(ctx workflow.Context, moment time.Time, summary string) error {
	if pause := moment.Sub(workflow.Now(ctx)); pause > 0 {
		return workflow.NewTimerWithOptions(ctx, pause, workflow.TimerOptions{Summary: summary}).Get(ctx, nil)
	}
	return nil
}
