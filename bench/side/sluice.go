package side

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/bench/contender"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/queueadapter/dirinbox"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/worker"
)

const flowName = "bench"

var errDeclined = errors.New("declined")

// sluice does the work through the public API, with every setting at its default.
type sluice struct {
	temporal client.Options
	calls    contender.Calls
	starts   chan start

	worker *worker.Worker
	drop   contender.Drop
	served contender.Task
}

func (s *sluice) round(ctx context.Context, task contender.Task) (contender.Result, error) {
	// Like the baseline's, each round of intake begins with an empty queue.
	if task.Work != s.served.Work || task.Work == contender.Intake || task.Size != s.served.Size && task.Work != contender.Pickup {
		if err := s.serve(ctx, task); err != nil {
			return contender.Result{}, err
		}
	}
	engine := s.worker.Engine()
	switch task.Work {
	case contender.Intake:
		return intake(s.drop, task.Size, func() error {
			if err := s.drop.AwaitTaken(ctx); err != nil {
				return err
			}
			return AwaitWaiting(ctx, engine, task.Size)
		})
	case contender.Pickup:
		return pickup(ctx, s.drop, task.Size, time.Now(), s.starts, func(run string) error {
			report, err := engine.Wait(ctx, run)
			if err != nil {
				return err
			}
			return errors.Join(report.Err(), s.calls.Expect(pickupStages, 0))
		})
	default:
	}
	want := flow.Success
	if task.Work == contender.Saga {
		want = flow.Cancelled
	}
	return contender.Load(task, &s.calls, func() error {
		report, err := engine.Execute(ctx, flowName, nil)
		if report == nil || report.Status != want {
			return errors.Join(fmt.Errorf("verify the run: want %s", want), err)
		}
		return nil
	})
}

// serve replaces the worker with that of a new project.
func (s *sluice) serve(ctx context.Context, task contender.Task) (err error) {
	if s.worker != nil {
		if err := s.worker.Stop(ctx); err != nil {
			return err
		}
	}
	s.served, s.starts = task, make(chan start, 1)
	config := worker.Config{Project: "p" + strings.ToLower(rand.Text()[:8]), Temporal: s.temporal, Flows: []*flow.Node{s.flow(task)}}
	if task.Work == contender.Intake || task.Work == contender.Pickup {
		if s.drop, err = contender.NewDrop(config.Project); err != nil {
			return err
		}
		if config.Store, err = store.OpenDir(filepath.Join(config.Project, "store")); err != nil {
			return err
		}
		source, err := dirinbox.New(dirinbox.Config{Dir: s.drop.Inbox, Ready: dirinbox.ReadyRename})
		if err != nil {
			return err
		}
		config.Inboxes = []queueadapter.Inbox{{Name: "inbox", Source: source}}
	}
	if s.worker, err = worker.New(ctx, config); err != nil {
		return err
	}
	err = s.worker.Start(ctx)
	contender.Drain()
	return err
}

func (s *sluice) flow(task contender.Task) *flow.Node {
	execute := func(*flow.Context) error { s.calls.Executes.Add(1); return nil }
	undo := func(*flow.Context) error { s.calls.Undos.Add(1); return nil }
	stages := func(count int, cancel flow.Action) (all []flow.Stage) {
		for i := range count {
			stage := flow.Func(fmt.Sprint("stage", i), execute)
			if cancel != nil {
				stage = stage.OnCancel(cancel)
			}
			all = append(all, stage)
		}
		return all
	}
	switch task.Work {
	case contender.Inline:
		return flow.New(flowName, stages(task.Size, nil)...).Inline()
	case contender.Saga:
		fail := flow.Func("fail", func(*flow.Context) error { s.calls.Executes.Add(1); return errDeclined })
		return flow.New(flowName, append(stages(task.Size-1, undo), fail.OnCancel(undo))...)
	case contender.Fanout:
		return flow.New(flowName, flow.Parallel("all", stages(task.Size, nil)...))
	case contender.Intake:
		return flow.New(flowName, flow.WaitFile("rows", "rows_*.csv"))
	case contender.Pickup:
		first := flow.Func("first", func(ctx *flow.Context) error {
			s.starts <- start{ctx.RunID, time.Now()}
			return execute(ctx)
		})
		return flow.New(flowName, append([]flow.Stage{first}, stages(pickupStages-1, nil)...)...).OnFile("rows_*.csv")
	default:
		return flow.New(flowName, stages(task.Size, nil)...)
	}
}

// AwaitWaiting returns once the project's wait queues hold that many files, and fails if any is elsewhere.
func AwaitWaiting(ctx context.Context, engine *starter.Engine, count int) error {
	return contender.Until(ctx, "the files are in the wait queue", func() (bool, error) {
		records, err := engine.Files(ctx, starter.FileFilter{})
		for _, record := range records {
			if record.State != flow.StateWaiting {
				return false, fmt.Errorf("verify %s: it is in state %s %s", record.Name, record.State, record.Reason)
			}
		}
		if len(records) > count {
			return false, fmt.Errorf("verify the queue: %d records for %d files", len(records), count)
		}
		return len(records) == count, err
	})
}
