package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// answerTime bounds how long a deadline waits for the queues to say what has come.
const answerTime = 15 * time.Second

func (s *Step) deadline() time.Time { return s.began().Add(s.shape.Timeout) }

// inTime stops work when the step's timeout, if it has one, runs out.
func (s *Step) inTime(ctx workflow.Context, work func(workflow.Context) error) error {
	if s.shape.Timeout == 0 {
		return work(ctx)
	}
	ctx, stop := withStop(ctx, s.level)
	message := s.shape.Kind + " " + s.id + " timed out after " + s.shape.Timeout.String()
	waits := s.shape.Kind == flow.KindWait || s.shape.Kind == flow.KindStream
	if !waits && !s.deadline().After(workflow.Now(ctx)) {
		stop.stop(flow.FailureTimeout, message)
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		switch {
		case sleepUntil(ctx, s.deadline(), "deadline") != nil || ctx.Err() != nil:
		case !waits:
			s.run.stop(ctx, stop, flow.FailureTimeout, message)
		case s.wait.overdue || s.cascadeRoot().catchUp(ctx) == nil:
			stop.stop(flow.FailureTimeout, message)
		}
	})
	err := work(ctx)
	stop.cancel()
	return err
}

// catchUp returns when the waits from the step down have got all that has come for them so far.
// An arrival takes a moment to reach its wait, and longer after a restart, and time must not overtake it.
func (s *Step) catchUp(ctx workflow.Context) error {
	if err := workflow.Await(ctx, func() bool { return !s.anyWait((*Step).aboutToListen) }); err != nil {
		return err
	}
	s.walkWaits(func(step *Step) {
		if wait := step.wait; step.expectsArrivals() {
			wait.trigger.Closing, wait.answered = true, false
			s.run.mail.arm(ctx, wait)
		}
	})
	answered := func() bool {
		return !s.anyWait(func(step *Step) bool { return step.expectsArrivals() && !step.wait.answered })
	}
	if err := workflow.Await(ctx, func() bool { return answered() || !s.run.mail.sending }); err != nil {
		return err
	}
	return awaitUntil(ctx, workflow.Now(ctx).Add(answerTime), "hear from the queues", answered)
}

func (s *Step) aboutToListen() bool {
	if s.wait == nil {
		return s.status == flow.Pending || s.status.Live()
	}
	return s.status == flow.Waiting && s.shape.Trigger.Join == "" && s.wait.trigger.Token == 0 && !s.record.call(waitCall).Done
}

func (s *Step) expectsArrivals() bool {
	return s.wait != nil && s.wait.listening && s.wantedKey() != ""
}

// awaitUntil returns when done holds or the moment has come. Unlike the SDK's AwaitWithTimeout, it leaves no timer behind.
func awaitUntil(ctx workflow.Context, moment time.Time, summary string, done func() bool) error {
	if done() {
		return nil
	}
	due := false
	timer, cancel := workflow.WithCancel(ctx)
	workflow.Go(timer, func(ctx workflow.Context) { due = sleepUntil(ctx, moment, summary) == nil })
	err := workflow.Await(ctx, func() bool { return due || done() })
	cancel()
	return err
}
