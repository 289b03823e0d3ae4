// Package flowtest runs a flow in a test, in milliseconds and with no server.
//
// It is the real interpreter and the real queues on Temporal's test environment,
// whose clock skips ahead whenever the flow has nothing to do but wait.
package flowtest

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/activities"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/internal/codec"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
	"github.com/sluiceflow/sluice/workflows/values"
)

const project names.Project = "test"

// Kit sets up one run of a flow. Say what is to happen, then call [Kit.Run].
type Kit struct {
	// Kinds adds custom kinds of node.
	Kinds map[string]workflows.Kind
	// Start is the time at which the run begins. The default is the present.
	Start time.Time

	t       testing.TB
	catalog *flow.Catalog
	env     *testsuite.TestWorkflowEnvironment
	store   func() store.Store
	queues  *queue.State
	// script holds what is to happen, by time after the start.
	script []cue
	stubs  map[stub]flow.Action

	mu       sync.Mutex
	executed []string
	undone   []string
	used     map[stub]bool
	layers   map[string]*values.Layer
}

type stub struct{ stage, method string }

// New returns a kit for flows written in Go.
func New(t testing.TB, flows ...*flow.Node) *Kit {
	t.Helper()
	catalog, err := flow.Compile(flows...)
	if err != nil {
		t.Fatalf("check flows: %v", err)
	}
	k := &Kit{t: t, catalog: catalog, stubs: map[stub]flow.Action{}, used: map[stub]bool{}, layers: map[string]*values.Layer{}}
	k.queues = queue.New(queue.Summary{Settings: &queue.Settings{Routes: catalog.Routes()}})
	k.store = sync.OnceValue(func() store.Store {
		files, err := store.OpenDir(t.TempDir())
		if err != nil {
			t.Fatalf("open store: %v", err)
		}
		return files
	})
	return k
}

// Load returns a kit for the flows of a project file. Its commands really run, unless they are replaced.
func Load(t testing.TB, path string, goStages ...*flow.Node) *Kit {
	t.Helper()
	file, err := flowfile.Load(path, goStages...)
	if err != nil {
		t.Fatalf("load project: %v", err)
	}
	return New(t, file.Flows...)
}

// Replace runs action in place of the execute of the stages with the given id or path.
func (k *Kit) Replace(stage string, action flow.Action) *Kit {
	k.stubs[stub{stage, workflows.MethodExecute}] = action
	return k
}

// ReplaceUndo runs action in place of their cancel.
func (k *Kit) ReplaceUndo(stage string, action flow.Action) *Kit {
	k.stubs[stub{stage, workflows.MethodCancel}] = action
	return k
}

// Fail makes the stages with the given id or path fail.
func (k *Kit) Fail(stage string, cause error) *Kit {
	return k.Replace(stage, func(*flow.Context) error { return cause })
}

// FailUndo makes their cancel fail.
func (k *Kit) FailUndo(stage string, cause error) *Kit {
	return k.ReplaceUndo(stage, func(*flow.Context) error { return cause })
}

// Result is how a run went.
type Result struct {
	*flow.Report
	// Executed and Undone hold the paths of the stages whose execute and whose cancel were called, in order.
	Executed, Undone []string
	// Records are the queues' records after the run.
	Records []flow.Record
	// Elapsed is the time that the run took on the test's clock.
	Elapsed time.Duration
}

// Run runs the named flow to its end. If a file or event given for the very
// beginning starts that flow, the run gets it. A kit makes one run.
func (k *Kit) Run(name string, params flow.Params) *Result {
	k.t.Helper()
	shape, err := k.catalog.Shape(name)
	given, encodeErr := params.Encode()
	if err = errors.Join(err, encodeErr); err != nil {
		k.t.Fatalf("start %s: %v", name, err)
	}
	input := &workflows.Input{Project: project, Params: given, Definition: workflows.Definition{Shape: shape}}
	id := k.begin(name, input)
	var report *flow.Report
	interpreter := &workflows.Interpreter{Kinds: k.Kinds, Share: k.share, Ended: func(ended *flow.Report) { report = ended }}
	k.env.RegisterDynamicWorkflow(interpreter.Workflow, workflow.DynamicRegisterOptions{})
	k.env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: project.WorkflowID(id)})
	k.env.ExecuteWorkflow(name, input)
	if report == nil {
		k.t.Fatalf("the run did not end; does it wait for something that is never delivered? %v", k.env.GetWorkflowError())
	}
	for unused := range k.stubs {
		if !k.used[unused] && !hasStage(report.Stages, "", unused.stage) {
			k.t.Errorf("the run has no stage %q; a group or a wait cannot be replaced", unused.stage)
		}
	}
	result := &Result{Report: report, Executed: k.executed, Undone: k.undone, Elapsed: report.Ended.Sub(report.Started)}
	for _, entry := range k.queues.Entries() {
		result.Records = append(result.Records, entry.Record)
	}
	return result
}

// hasStage reports whether name is the id or the path of one of the stages, or of one below them.
func hasStage(stages []*flow.StageReport, parent, name string) bool {
	return slices.ContainsFunc(stages, func(stage *flow.StageReport) bool {
		path := parent + stage.ID
		if stage.Hook != "" {
			path = parent + string(stage.Hook) + ":" + stage.ID
		}
		return stage.Type == flow.KindStage && (name == stage.ID || name == path) || hasStage(stage.Stages, path+"/", name)
	})
}

func (k *Kit) newEnvironment() {
	logger := slog.New(slog.DiscardHandler)
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(logger))
	k.env = suite.NewTestWorkflowEnvironment()
	k.env.SetDataConverter(codec.Converter())
	k.env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute})
	k.env.SetTestTimeout(time.Minute)
	k.env.SetStartTime(k.Start)
	stages := &activities.Stages{
		Project: project, Logger: logger, Intercept: k.intercept,
		Catalogs: func(context.Context, *workflows.Call) iter.Seq2[*flow.Catalog, error] {
			return func(yield func(*flow.Catalog, error) bool) { yield(k.catalog, nil) }
		},
		Heartbeat: func(ctx context.Context) error {
			activity.RecordHeartbeat(ctx)
			return nil
		},
		Layers: activities.NewLayers(func(_ context.Context, _, id string) (flow.Data, error) {
			k.mu.Lock()
			defer k.mu.Unlock()
			return k.layers[id].Entries(), nil
		}),
	}
	if slices.ContainsFunc(k.script, func(c cue) bool { return c.file }) {
		stages.Store = k.store()
		k.t.Cleanup(stages.Close)
	}
	(&activities.Errands{Stages: stages, Post: k.post}).Register(k.env)
}

func (k *Kit) share(layer *values.Layer) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.layers[layer.ID] = layer
}

func (k *Kit) intercept(call workflows.Call, code *flow.Code) *flow.Code {
	k.mu.Lock()
	defer k.mu.Unlock()
	changed := *code
	action, calls := &changed.Execute, &k.executed
	if call.Method == workflows.MethodCancel {
		action, calls = &changed.Cancel, &k.undone
	} else if call.Method != workflows.MethodExecute {
		return code
	}
	*calls = append(*calls, call.Path)
	for _, name := range []string{call.StageID(), call.Path} {
		if key := (stub{name, call.Method}); k.stubs[key] != nil {
			*action, k.used[key] = k.stubs[key], true
		}
	}
	return &changed
}
