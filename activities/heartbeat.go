package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows"
)

// A heartbeat is a write, so a stage that ends quickly sends none, and a busy worker sends them less often.
const (
	firstHeartbeat    = 500 * time.Millisecond
	heartbeatPerStage = 5 * time.Millisecond
	maxHeartbeatPause = workflows.HeartbeatTimeout / 3
)

var (
	errStopped = errors.New("the run stopped the stage")
	errGone    = errors.New("its run has ended, or has given the stage to another worker")
	errCutOff  = errors.New("the worker could not reach Temporal")
)

// keepAlive sends heartbeats until stop is called, and ends the context when the
// stage must stop. The SDK's own would end it at the first heartbeat that fails,
// although the server still waits: a restart of the server would cut every stage off.
func (s *Stages) keepAlive(ctx context.Context) (_ context.Context, stop func()) {
	stage, interrupt := context.WithCancelCause(ctx)
	// Heartbeats go on while a stage that was told to stop is stopping.
	alive, end := context.WithCancel(context.WithoutCancel(ctx))
	heard := time.Now()
	timer := time.AfterFunc(firstHeartbeat, func() {
		for {
			attempt, cancel := context.WithTimeout(alive, maxHeartbeatPause)
			err := s.Heartbeat(attempt)
			cancel()
			switch {
			case err == nil:
				heard = time.Now()
			case temporal.IsCanceledError(err):
				heard = time.Now()
				interrupt(errStopped)
			case history.IsGone(err):
				interrupt(errGone)
			case time.Since(heard) > workflows.HeartbeatTimeout:
				interrupt(errCutOff)
			}
			select {
			case <-alive.Done():
				return
			case <-time.After(min(firstHeartbeat+time.Duration(s.running.Load())*heartbeatPerStage, maxHeartbeatPause)):
			}
		}
	})
	return stage, func() {
		timer.Stop()
		end()
		interrupt(nil)
	}
}

// abandoned returns why ctx ended, unless it has not or the run itself asked for that.
func abandoned(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, errStopped) {
		return cause
	}
	return nil
}

// Running is the number of stages that are executing now.
func (s *Stages) Running() int { return int(s.running.Load()) }
