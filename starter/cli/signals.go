package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluiceflow/sluice/worker"
)

func stopSignals() []os.Signal {
	// Listening for SIGHUP would undo nohup.
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// listen delivers each signal that asks the command to stop, until release is called.
// A command that listens has work to finish, so from here on it also outlives the readers of its output.
func (a *app) listen() (_ <-chan os.Signal, release func()) {
	// Commands that stages run would inherit an ignored SIGPIPE, but not a handled one.
	signal.Notify(a.brokenPipes, syscall.SIGPIPE)
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, stopSignals()...)
	forget := context.AfterFunc(a.caller, func() { signals <- syscall.SIGTERM })
	return signals, func() {
		forget()
		signal.Stop(signals)
	}
}

// drain stops a worker. Its stages can finish until grace ends or a signal comes.
func (a *app) drain(grace context.Context, w *worker.Worker, signals <-chan os.Signal, whose string) error {
	grace, cutOff := context.WithCancel(grace)
	defer cutOff()
	stopped := make(chan error, 1)
	go func() { stopped <- w.Stop(grace) }()
	for moment, over := time.After(500*time.Millisecond), grace.Done(); ; {
		select {
		case err := <-stopped:
			return err
		case <-signals:
			cutOff()
		case <-over:
			if over = nil; w.Running() > 0 {
				a.note("Stopping %s. The next worker runs each again, unless it is marked once.", count(w.Running(), "stage"))
			}
		case <-moment:
			if over != nil && w.Running() > 0 {
				a.note("Waiting for %s%s to finish. Ctrl-C cuts that short.", count(w.Running(), "stage"), whose)
			}
		}
	}
}
