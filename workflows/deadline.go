package workflows

import (
	"slices"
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
	if !waits {
		stop.noticeDeadline = func() {
			if due := !s.deadline().After(workflow.Now(ctx)); due && s.record.Ended != 0 {
				stop.stop(flow.FailureTimeout, message)
			} else if due {
				s.run.stop(ctx, stop, flow.FailureTimeout, message)
			}
		}
		stop.noticeDeadline()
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

// noticeDeadlines keeps new work from beginning after a deadline whose timer is late: it starts only once the inline stages before it are recorded.
func noticeDeadlines(ctx workflow.Context) {
	for stop, _ := ctx.Value(stopperKey{}).(*stopper); stop != nil; stop = stop.outer {
		if stop.noticeDeadline != nil {
			stop.noticeDeadline()
		}
	}
}

// catchUp returns when the waits from the step down have got all that has come for them so far.
// An arrival takes a moment to reach its wait, and longer after a restart, and time must not overtake it.
func (s *Step) catchUp(ctx workflow.Context) error {
	began := workflow.Now(ctx)
	for {
		if err := workflow.Await(ctx, func() bool { return !s.anyWait((*Step).aboutToListen) }); err != nil {
			return err
		}
		asked, err := s.ask(ctx)
		// A stream gets a batch at a time, so it may have more to come.
		if err != nil || !slices.ContainsFunc(asked, func(wait *waitState) bool {
			return wait.trigger.Stream && len(wait.Arrivals) > 0 && !wait.gotAfter(began)
		}) {
			return err
		}
	}
}

// ask has the queues answer each wait that is listening. The run does not continue as new meanwhile, which would lose the answers.
func (s *Step) ask(ctx workflow.Context) (asked []*waitState, err error) {
	mail, gate := s.run.mail, s.run.gate
	s.walkWaits(func(step *Step) {
		if wait := step.wait; step.expectsArrivals() {
			wait.trigger.Closing, wait.answered, asked = true, false, append(asked, wait)
			mail.arm(ctx, wait)
		}
	})
	if len(asked) == 0 {
		return nil, nil
	}
	mail.asking++
	gate.inFlight++
	answered := func() bool {
		return !slices.ContainsFunc(asked, func(wait *waitState) bool { return wait.listening && !wait.answered })
	}
	if err = workflow.Await(ctx, func() bool { return answered() || !mail.sending }); err == nil {
		err = awaitUntil(ctx, workflow.Now(ctx).Add(answerTime), "hear from the queues", answered)
	}
	mail.asking--
	gate.leave(ctx)
	return asked, err
}

func (s *Step) aboutToListen() bool {
	switch {
	case s.wait == nil:
		return s.status == flow.Pending || s.status.Live()
	case s.shape.Kind == flow.KindStream:
		return s.status.Live() && !s.wait.listening
	default:
		return s.status == flow.Waiting && s.shape.Trigger.Join == "" && s.wait.trigger.Token == 0 && !s.record.call(waitCall).Done
	}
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
