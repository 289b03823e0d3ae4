package side

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/bench/contender"
)

const (
	taskQueue  = "by-hand"
	fileSignal = "file"
	takenDir   = "taken"
)

// activities are the no-op stages of the hand-written workflows.
type activities struct {
	calls  contender.Calls
	starts chan start
}

func (a *activities) Execute(context.Context) error { a.calls.Executes.Add(1); return nil }

func (a *activities) Undo(context.Context) error { a.calls.Undos.Add(1); return nil }

func (a *activities) Fail(context.Context) error {
	a.calls.Executes.Add(1)
	return temporal.NewNonRetryableApplicationError(errDeclined.Error(), "Declined", nil)
}

func (a *activities) First(ctx context.Context) error {
	a.starts <- start{activity.GetInfo(ctx).WorkflowExecution.ID, time.Now()}
	return a.Execute(ctx)
}

// call gives an activity the one option that Temporal requires.
func call(ctx workflow.Context, name string) workflow.Future {
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute}), name)
}

func repeat(ctx workflow.Context, name string, times int) error {
	for range times {
		if err := call(ctx, name).Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func chainWorkflow(ctx workflow.Context, stages int) error { return repeat(ctx, "Execute", stages) }

func pickupWorkflow(ctx workflow.Context, _ string) error {
	if err := repeat(ctx, "First", 1); err != nil {
		return err
	}
	return repeat(ctx, "Execute", pickupStages-1)
}

func sagaWorkflow(ctx workflow.Context, stages int) error {
	if err := repeat(ctx, "Execute", stages-1); err != nil {
		return err
	}
	failure := repeat(ctx, "Fail", 1)
	undoing, _ := workflow.NewDisconnectedContext(ctx)
	if err := repeat(undoing, "Undo", stages-1); err != nil {
		return err
	}
	return failure
}

func fanoutWorkflow(ctx workflow.Context, stages int) error {
	futures := make([]workflow.Future, stages)
	for i := range futures {
		futures[i] = call(ctx, "Execute")
	}
	for _, future := range futures {
		if err := future.Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// queueWorkflow takes one signal a file, and returns the number of distinct ones.
func queueWorkflow(ctx workflow.Context, files int) (int, error) {
	waiting, signals := map[string]time.Time{}, workflow.GetSignalChannel(ctx, fileSignal)
	for range files {
		var path string
		signals.Receive(ctx, &path)
		waiting[path] = workflow.Now(ctx)
	}
	return len(waiting), nil
}

// byHand does the work as one would without Sluice, with the SDK's default options.
type byHand struct {
	client client.Client
	stages *activities
	drop   contender.Drop
}

func startByHand(options client.Options) (h *byHand, err error) {
	h = &byHand{stages: &activities{starts: make(chan start, 1)}}
	if h.client, err = client.Dial(options); err != nil {
		return nil, err
	}
	if h.drop, err = contender.NewDrop("."); err != nil {
		return nil, err
	}
	w := worker.New(h.client, taskQueue, worker.Options{})
	w.RegisterActivity(h.stages)
	for _, definition := range []any{chainWorkflow, sagaWorkflow, fanoutWorkflow, pickupWorkflow, queueWorkflow} {
		w.RegisterWorkflow(definition)
	}
	return h, errors.Join(os.Mkdir(takenDir, 0o755), w.Start())
}

func (h *byHand) begin(ctx context.Context, definition, input any) (client.WorkflowRun, error) {
	return h.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: taskQueue}, definition, input)
}

func (h *byHand) round(ctx context.Context, task contender.Task) (contender.Result, error) {
	definition := chainWorkflow
	switch task.Work {
	case contender.Intake:
		return h.intake(ctx, task.Size)
	case contender.Pickup:
		return h.pickup(ctx, task.Size)
	case contender.Saga:
		definition = sagaWorkflow
	case contender.Fanout:
		definition = fanoutWorkflow
	default:
	}
	return contender.Load(task, &h.stages.calls, func() error {
		run, err := h.begin(ctx, definition, task.Size)
		if err != nil {
			return err
		}
		err = run.Get(ctx, nil)
		if task.Work != contender.Saga {
			return err
		}
		if cause, ok := errors.AsType[*temporal.ApplicationError](err); !ok || cause.Type() != "Declined" {
			return errors.Join(errors.New("verify the saga: want its last stage's failure"), err)
		}
		return nil
	})
}

// take moves each file out of the inbox and hands it on. Unlike Sluice, it neither hashes nor syncs them.
func (h *byHand) take(handle func(path string) error) error {
	entries, err := os.ReadDir(h.drop.Inbox)
	for _, entry := range entries {
		path := filepath.Join(takenDir, entry.Name())
		if err := os.Rename(filepath.Join(h.drop.Inbox, entry.Name()), path); err != nil {
			return err
		}
		if err := handle(path); err != nil {
			return err
		}
	}
	return err
}

func (h *byHand) intake(ctx context.Context, files int) (contender.Result, error) {
	queue, err := h.begin(ctx, queueWorkflow, files)
	if err != nil {
		return contender.Result{}, err
	}
	return intake(h.drop, files, func() error {
		err := h.take(func(path string) error { return h.client.SignalWorkflow(ctx, queue.GetID(), "", fileSignal, path) })
		if err != nil {
			return err
		}
		var waiting int
		if err := queue.Get(ctx, &waiting); err != nil || waiting == files {
			return err
		}
		return fmt.Errorf("verify the queue: %d records for %d files", waiting, files)
	})
}

func (h *byHand) pickup(ctx context.Context, files int) (contender.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	origin, ticks := time.Now(), time.Tick(pollEvery)
	go func() {
		for <-ticks; ctx.Err() == nil; <-ticks {
			if err := h.take(func(path string) error { _, err := h.begin(ctx, pickupWorkflow, path); return err }); err != nil {
				stop(err)
			}
		}
	}()
	return pickup(ctx, h.drop, files, origin, h.stages.starts, func(run string) error {
		return errors.Join(h.client.GetWorkflow(ctx, run, "").Get(ctx, nil), h.stages.calls.Expect(pickupStages, 0))
	})
}
