package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/starter/cli/internal/view"
	"github.com/sluiceflow/sluice/worker"
)

const (
	presenceEvery = 500 * time.Millisecond
	// requestTimeout bounds the calls that a signal must not cut in two.
	requestTimeout = 20 * time.Second
)

// attendant sees one run to its end, and executes stages whenever no up does.
type attendant struct {
	*session
	engine  *starter.Engine
	signals <-chan os.Signal
	flow    string
	id      string
	// goal is the status that the user asked for.
	goal flow.Status
	// undoing is set once this command has asked for the undo.
	undoing bool
	// standIn is nil while an up serves the project.
	standIn *worker.Worker
}

var errLeft = errors.New("the run was left")

// ensureWorker starts the stand-in unless there is a worker already.
func (t *attendant) ensureWorker(ctx context.Context) error {
	if t.standIn != nil {
		return nil
	}
	if served, err := t.served(ctx, t.engine, names.DefaultTaskQueue); served || err != nil {
		return err
	}
	config, err := t.standInConfig(ctx)
	if err != nil {
		return err
	}
	standIn, err := worker.New(ctx, config)
	if err != nil {
		return err
	}
	if err := standIn.Start(ctx); err != nil {
		return errors.Join(err, standIn.Stop(ctx))
	}
	t.standIn = standIn
	return nil
}

func (t *attendant) standInConfig(ctx context.Context) (worker.Config, error) {
	if t.project == nil || t.project.file != nil && t.project.file.Stale() {
		if fresh, err := t.load(); err == nil {
			t.project = fresh
		} else if t.project == nil {
			return worker.Config{}, err
		}
	}
	config := t.workerConfig()
	waits, forArrivals := t.project.waits(t.flow)
	if config.NoSchedules, config.NoInboxes = true, !forArrivals; !waits {
		config.SweepEvery = -1
	}
	// Stages that have workers of their own are left to them.
	special, unserved := t.project.catalog.TaskQueues(), []string{names.DefaultTaskQueue}
	for _, taskQueue := range special {
		if served, err := t.served(ctx, t.engine, taskQueue); err != nil {
			return config, err
		} else if !served {
			unserved = append(unserved, taskQueue)
		}
	}
	if len(unserved) <= len(special) {
		config.TaskQueues = unserved
	}
	return config, nil
}

// attend waits for the run's end, prints its report and stops the stand-in.
func (t *attendant) attend() error {
	_ = uninterrupted(t.noteUnservedQueues) // it is only advice
	report, err := t.await()
	if err == nil {
		outcome := t.conclude(report)
		t.dismiss(context.Background())
		return outcome
	}
	atOnce, cancel := context.WithCancel(context.Background())
	cancel()
	t.dismiss(atOnce)
	t.note("Run %s is not finished, and goes on when a worker serves the project. To resume it:\n  %s", t.id, t.commandLine("run", t.flow, "--id", t.id))
	if errors.Is(err, errLeft) {
		return &exitError{code: exitTrouble}
	}
	return err
}

// noteUnservedQueues explains why stages will wait. A stand-in serves such queues itself.
func (t *attendant) noteUnservedQueues(ctx context.Context) error {
	if t.standIn != nil || t.project == nil {
		return nil
	}
	shape, err := t.project.catalog.Shape(t.flow)
	if err != nil {
		return err
	}
	seen := map[string]bool{"": true}
	shape.Walk(func(stage *flow.Shape) {
		if queue := stage.TaskQueue; !seen[queue] {
			seen[queue] = true
			if served, err := t.served(ctx, t.engine, queue); err == nil && !served {
				t.note("No up serves the task queue %s, so its stages wait for a worker. To serve it: %s", queue, t.commandLine("up", "--task-queue", queue))
			}
		}
	})
	return nil
}

func (t *attendant) dismiss(grace context.Context) {
	if t.standIn == nil {
		return
	}
	if err := t.drain(grace, t.standIn, t.signals, " of other runs"); err != nil {
		t.logger.Warn("could not stop the worker cleanly", "cause", err)
	}
}

func (t *attendant) await() (*flow.Report, error) {
	progress := view.NewProgress(t.screen)
	defer progress.Close()
	for {
		report, signal, err := t.watch(progress)
		if signal == nil {
			return report, err
		}
		if signal != os.Interrupt || t.undoing {
			return nil, errLeft
		}
		t.undoing = true
		t.note("Cancelling run %s and undoing what it has done. Ctrl-C again leaves that for later.", t.id)
		if err := uninterrupted(func(ctx context.Context) error { return t.engine.Cancel(ctx, t.id) }); err != nil && !errors.Is(err, starter.ErrSucceeded) {
			return nil, err
		}
	}
}

// watch shows the run's progress until it ends or a signal comes.
func (t *attendant) watch(progress *view.Progress) (*flow.Report, os.Signal, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	updates, presence := follow(ctx, t.engine, t.id), time.NewTicker(presenceEvery)
	defer presence.Stop()
	for trouble := ""; ; {
		select {
		case update := <-updates:
			if update.isLast() {
				return update.report, nil, update.err
			}
			progress.Show(update.report)
		case signal := <-t.signals:
			return nil, signal, nil
		case <-presence.C:
			// The server may be away, or the project file half edited; both can pass.
			if err := uninterrupted(t.ensureWorker); err != nil && err.Error() != trouble {
				trouble = err.Error()
				t.logger.Warn("cannot take over the run's stages; trying again", "cause", err)
			}
		}
	}
}

func uninterrupted(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return call(ctx)
}

// conclude prints a closed run's report, and fails unless the run ended as asked.
func (t *attendant) conclude(report *flow.Report) error {
	if err := t.printReport(report); err != nil || report.Status == t.goal {
		return err
	}
	switch report.Status {
	case flow.Success:
		return errors.New("the run succeeded before it could be cancelled")
	case flow.Cancelled:
		return &exitError{code: exitCancelled}
	case flow.CancellationFailed:
		return &exitError{code: exitCancellationFailed}
	default:
		return &exitError{code: exitFailed}
	}
}

// detach prints the run as it is now, and leaves it to others.
func (t *attendant) detach(ctx context.Context) error {
	report, err := t.engine.Status(ctx, t.id)
	if err != nil {
		return err
	}
	if served, err := t.served(ctx, t.engine, names.DefaultTaskQueue); err == nil && !served && report.Status == flow.InProgress {
		t.note("Nothing serves this project, so the run waits. To serve it: %s", t.commandLine("up"))
	}
	return t.print(report, func(out *printer) { out.line("%s", report.ID) })
}
