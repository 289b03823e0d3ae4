// Package worker runs flows. A worker executes stages, keeps the project's queues,
// watches its inboxes, keeps its schedules in step and sweeps. Any number of
// workers can serve one project, and none of them leads.
//
// Use [New] directly, or [Module] in an fx application.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/activities"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/internal/queueclient"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// pollers is enough that a task rarely finds none waiting, in which case the server must write it down.
const pollers = 16

// Worker serves one project.
type Worker struct {
	config  Config
	project names.Project
	engine  *starter.Engine
	queues  *queueclient.Client
	stages  *activities.Stages
	sweeper *sweep.Sweeper

	current  atomic.Pointer[edition]
	versions *versions
	// published holds the settings that the queues last got from this worker.
	published atomic.Pointer[queue.Settings]

	// duties ends when the worker begins to stop, and work when its stages must.
	duties, work       context.Context
	endDuties, endWork context.CancelFunc
	loops              sync.WaitGroup

	// mu guards starting, stopping and reloading.
	mu      sync.Mutex
	started bool
	pollers map[string]sdkworker.Worker
	inboxes inboxes
	// refused is the last problem with the files on disk, which has been logged.
	refused string
}

// New checks the flows and connects to Temporal. The worker takes no work until [Worker.Start].
func New(ctx context.Context, config Config) (*Worker, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("configure worker: %w", err)
	}
	w := &Worker{config: config, pollers: map[string]sdkworker.Worker{}, versions: newVersions(config)}
	first, err := w.newEdition(ctx, config.File)
	if err != nil {
		return nil, err
	}
	w.engine, err = starter.Dial(ctx, starter.Config{
		Project: config.Project, Temporal: config.Temporal, Codecs: config.Codecs, Store: config.Store, Kinds: config.Kinds, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	w.duties, w.endDuties = context.WithCancel(context.Background())
	w.work, w.endWork = context.WithCancel(context.Background())
	w.assemble()
	w.adopt(first)
	return w, nil
}

func (w *Worker) assemble() {
	temporal, settings := w.engine.Client(), w.engine.Config()
	w.project = names.Project(settings.Project)
	w.queues = &queueclient.Client{Temporal: temporal, Project: w.project, Converter: settings.Temporal.DataConverter}
	w.stages = &activities.Stages{
		Project: w.project, Catalogs: w.catalogs, Store: w.config.Store, Logger: w.config.Logger, Metrics: settings.Temporal.MetricsHandler,
		Heartbeat: func(ctx context.Context) error {
			return temporal.RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken)
		},
		Layers: activities.NewLayers(func(ctx context.Context, run, layer string) (entries flow.Data, err error) {
			answer, err := temporal.QueryWorkflow(ctx, w.project.WorkflowID(run), "", workflows.LayerQuery, layer)
			if err == nil {
				err = answer.Get(&entries)
			}
			return entries, err
		}),
	}
	w.sweeper = &sweep.Sweeper{
		Engine: w.engine, Queues: w.queues, Check: w.stages.Check, Intakes: w.inboxes.list, Settings: w.published.Load, AckTimeout: w.config.AckTimeout,
	}
}

// Engine returns a client that shares the worker's connection, which lets runs that it starts begin at once.
func (w *Worker) Engine() *starter.Engine { return w.engine }

// Start returns once the worker takes work. Ctx covers only that wait.
func (w *Worker) Start(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started || w.duties.Err() != nil {
		return errors.New("start worker: a worker starts only once")
	}
	if err := w.serve(ctx, w.current.Load()); err != nil {
		return fmt.Errorf("start worker: %w", err)
	}
	w.started = true
	w.startDuties()
	return nil
}

// serve brings the queues, the pollers, the inboxes and the schedules in step with an edition.
func (w *Worker) serve(ctx context.Context, e *edition) error {
	if !w.serves(names.DefaultTaskQueue) {
		return w.startPollers(e)
	}
	// The queues must know the routes before they see what came while no worker ran.
	if err := w.publishRoutes(ctx, e); err != nil {
		return err
	}
	// The inboxes come first, since an overdue wait asks at once whether they have caught up.
	if !w.config.NoInboxes {
		if err := w.openInboxes(ctx, e); err != nil {
			return err
		}
		w.inboxes.watch(w.duties, w.config.Logger)
	}
	if err := w.startPollers(e); err != nil {
		return err
	}
	if w.config.NoSchedules {
		return nil
	}
	return w.syncSchedules(ctx, e.catalog)
}

func (w *Worker) serves(taskQueue string) bool {
	return len(w.config.TaskQueues) == 0 || slices.Contains(w.config.TaskQueues, taskQueue)
}

func (w *Worker) publishRoutes(ctx context.Context, e *edition) error {
	if err := w.versions.publish(ctx, e.file.Version); err != nil {
		return err
	}
	settings := &queue.Settings{
		Routes:        e.catalog.Routes(),
		WaitLifespan:  cmp.Or(w.config.WaitLifespan, e.file.WaitLifespan),
		ErrorLifespan: cmp.Or(w.config.ErrorLifespan, e.file.ErrorLifespan),
		HistoryLength: w.config.HistoryLength,
	}
	if err := w.queues.Post(ctx, queue.Message{Settings: settings}); err != nil {
		return err
	}
	w.published.Store(settings)
	return nil
}

func (w *Worker) startPollers(e *edition) error {
	interpreter := &workflows.Interpreter{Kinds: w.config.Kinds, Share: w.stages.Layers.Share}
	if w.config.Report != nil {
		interpreter.Ended = w.logReport
	}
	errands := &activities.Errands{Stages: w.stages, Define: w.define, Post: w.queues.Post, AwaitInboxes: w.inboxes.await, LostTask: w.lostTask}
	// A queue that only a removed stage uses is served if it is asked for by name.
	for _, name := range slices.Concat([]string{names.DefaultTaskQueue}, e.catalog.TaskQueues(), w.config.TaskQueues) {
		if !w.serves(name) {
			continue
		}
		err := w.poll(w.project.TaskQueue(name), name == names.DefaultTaskQueue, func(poller sdkworker.Worker) {
			if name == names.DefaultTaskQueue {
				poller.RegisterDynamicWorkflow(interpreter.Workflow, workflow.DynamicRegisterOptions{})
			}
			errands.Register(poller)
		})
		if err != nil {
			return err
		}
	}
	if !w.serves(names.DefaultTaskQueue) {
		return nil
	}
	return w.poll(w.project.QueueTaskQueue(), true, func(poller sdkworker.Worker) {
		poller.RegisterWorkflowWithOptions(queue.Workflow, workflow.RegisterOptions{Name: queue.WorkflowType})
		poller.RegisterWorkflowWithOptions(queue.PageWorkflow, workflow.RegisterOptions{Name: queue.PageWorkflowType})
		(&activities.Queues{Client: w.queues, Start: w.engine.StartFor}).Register(poller)
	})
}

func (w *Worker) poll(taskQueue string, hasWorkflows bool, register func(sdkworker.Worker)) error {
	if w.pollers[taskQueue] != nil {
		return nil
	}
	options := sdkworker.Options{
		DisableWorkflowWorker: !hasWorkflows,
		// Stop decides how long stages have, by ending its work.
		WorkerStopTimeout: 1_000 * time.Hour,
		// A run whose worker has died moves to another one after this long.
		StickyScheduleToStartTimeout: 2 * time.Second,
		// Reading the state of a large run can take a busy machine more than the usual second.
		DeadlockDetectionTimeout:                    time.Minute,
		MaxEagerActivityReservationsPerWorkflowTask: new(flow.MaxInFlight),
		MaxConcurrentWorkflowTaskPollers:            pollers,
		MaxConcurrentActivityTaskPollers:            pollers / 2,
	}
	if w.config.Tune != nil {
		w.config.Tune(&options)
	}
	options.Interceptors = append(slices.Clip(options.Interceptors), &cutOff{work: w.work})
	poller := sdkworker.New(w.engine.Client(), taskQueue, options)
	register(poller)
	if err := poller.Start(); err != nil {
		return fmt.Errorf("poll %s: %w", taskQueue, err)
	}
	w.pollers[taskQueue] = poller
	return nil
}

func (w *Worker) lostTask(ctx context.Context, workflowID, execution string) (bool, error) {
	return history.LostTask(ctx, w.engine.Client(), w.engine.Config().Temporal.Namespace, workflowID, execution)
}

func (w *Worker) logReport(report *flow.Report) {
	var lines strings.Builder
	if err := w.config.Report.Write(&lines, report); err != nil {
		lines.WriteString(err.Error())
	}
	logger := w.config.Logger.With("run", report.ID, "flow", report.Flow)
	if len(report.Files) > 0 {
		logger = logger.With("file", report.Files[0].Name)
	}
	logger.Info("run ended", "status", report.Status, "report", lines.String())
}

// Sweep makes one pass of the sweep now. It works without [Worker.Start], and then runs no stage but the waits' checks.
func (w *Worker) Sweep(ctx context.Context) ([]sweep.Repair, error) {
	w.mu.Lock()
	var err error
	if !w.started {
		err = w.openInboxes(ctx, w.current.Load())
	}
	w.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return w.sweeper.Sweep(ctx)
}

// Running is the number of stages that the worker is executing now.
func (w *Worker) Running() int { return w.stages.Running() }

// Stop takes no more work and lets the running stages finish until ctx ends. Those still
// running are then stopped, and run again on the next worker; nothing is undone.
// Stop returns once they have stopped, and closes the engine.
func (w *Worker) Stop(ctx context.Context) error {
	defer context.AfterFunc(ctx, w.endWork)()
	w.endDuties()
	w.mu.Lock()
	var stopping sync.WaitGroup
	for _, poller := range w.pollers {
		stopping.Go(poller.Stop)
	}
	clear(w.pollers)
	w.inboxes.stop()
	w.mu.Unlock()
	stopping.Wait()
	w.loops.Wait()
	w.endWork()
	w.stages.Close()
	w.engine.Close()
	return nil
}
