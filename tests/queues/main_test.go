// Package queues tests files, triggers, schedules and the sweep against a real server.
package queues

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/queueadapter/dirinbox"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
	"github.com/sluiceflow/sluice/tests/harness"
	"github.com/sluiceflow/sluice/worker"
)

func TestMain(m *testing.M) { harness.Main(m) }

// project is one test's flows, inbox and worker, with a client that outlives the worker.
type project struct {
	*starter.Engine
	t      *testing.T
	ctx    context.Context
	config worker.Config
	worker *worker.Worker
	inbox  string
}

// newProject has an inbox that takes files at once, and no worker yet.
func newProject(t *testing.T, flows ...*flow.Node) *project {
	p := &project{t: t, ctx: harness.Context(t), config: harness.Config(t, flows...), inbox: t.TempDir()}
	p.Engine = harness.Dial(t, p.config)
	return p.withInbox(dirinbox.Config{Ready: dirinbox.ReadyRename})
}

// fromYAML is a project whose inboxes, if any, are those of the file. The one called inbox is the test's.
func fromYAML(t *testing.T, content string, stages ...*flow.Node) *project {
	p, dir := newProject(t), t.TempDir()
	p.inbox = filepath.Join(dir, "inbox")
	require.NoError(t, os.Mkdir(p.inbox, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "sluice.yaml"), []byte(content), 0o600))
	file, err := flowfile.Load(filepath.Join(dir, "sluice.yaml"), stages...)
	require.NoError(t, err)
	p.config.File, p.config.Stages, p.config.Inboxes = file, stages, nil
	return p
}

func (p *project) withInbox(config dirinbox.Config) *project {
	config.Dir = p.inbox
	source, err := dirinbox.New(config)
	require.NoError(p.t, err)
	p.config.Inboxes = []queueadapter.Inbox{{Name: "in", Source: source}}
	return p
}

func (p *project) start() *project {
	p.worker = harness.Start(p.t, p.config)
	return p
}

func (p *project) stop() { harness.Stop(p.t, p.worker) }

// intercept passes each request of the project's next workers to filter. One that it answers never reaches the server.
func (p *project) intercept(filter func(request any) (answered bool, err error)) *project {
	options := &p.config.Temporal.ConnectionOptions
	// It goes first, since the embedded server's own interceptor answers every request.
	options.DialOptions = slices.Insert(slices.Clone(options.DialOptions), 0, grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			if answered, err := filter(request); answered {
				return err
			}
			return invoke(ctx, method, request, reply, conn, options...)
		}))
	return p
}

// drop renames a finished file into the inbox.
func (p *project) drop(name, content string) {
	hidden := filepath.Join(p.inbox, "."+name)
	require.NoError(p.t, os.WriteFile(hidden, []byte(content), 0o600))
	require.NoError(p.t, os.Rename(hidden, filepath.Join(p.inbox, name)))
}

func (p *project) send(events ...starter.Event) {
	p.t.Helper()
	_, err := p.Send(p.ctx, events...)
	require.NoError(p.t, err)
}

func (p *project) begin(name string, params flow.Params) string {
	p.t.Helper()
	return harness.Begin(p.t, p.Engine, name, params)
}

// beginWaiting returns once the queues have that many triggers of the new run.
func (p *project) beginWaiting(name string, params flow.Params, triggers int) string {
	p.t.Helper()
	run := p.begin(name, params)
	harness.Until(p.t, "the run waits", func() bool { return len(p.triggersOf(run)) == triggers })
	return run
}

// finish also takes a run that the queues have named and not started yet.
func (p *project) finish(run string, status flow.Status) *flow.Report {
	p.t.Helper()
	harness.Until(p.t, "run "+run+" exists", func() bool {
		_, err := p.Client().DescribeWorkflowExecution(p.ctx, p.WorkflowID(run), "")
		return !history.IsGone(err)
	})
	return harness.Finish(p.t, p.Engine, run, status)
}

func (p *project) status(run string) flow.Status {
	report, err := p.Status(p.ctx, run)
	require.NoError(p.t, err)
	return report.Status
}

func (p *project) records(filter starter.FileFilter) []flow.Record {
	records, err := p.Files(p.ctx, filter)
	require.NoError(p.t, err)
	return records
}

// states lists each file by name and each event by id, with its reason or else its state.
func (p *project) states() (rows []string) {
	for _, record := range p.records(starter.FileFilter{}) {
		name, state := record.Name, string(record.State)
		if record.Kind == flow.EventArrival {
			name = record.ID
		}
		if record.Reason != "" {
			state = string(record.Reason)
		}
		rows = append(rows, name+" "+state)
	}
	return rows
}

// await returns the records once states gives the rows.
func (p *project) await(rows ...string) []flow.Record {
	p.t.Helper()
	var last []string
	defer func() {
		if !slices.Equal(last, rows) {
			p.t.Logf("the records were %q", last)
		}
	}()
	harness.Until(p.t, "the records are "+strings.Join(rows, ", "), func() bool {
		last = p.states()
		return slices.Equal(last, rows)
	})
	return p.records(starter.FileFilter{})
}

func (p *project) triggers() []starter.Trigger {
	triggers, err := p.Triggers(p.ctx)
	require.NoError(p.t, err)
	return triggers
}

func (p *project) triggersOf(run string) []starter.Trigger {
	return slices.DeleteFunc(p.triggers(), func(trigger starter.Trigger) bool { return trigger.Run != run })
}

// awaitTrigger waits for something to hold of the trigger of a stage.
func (p *project) awaitTrigger(stage string, holds func(starter.Trigger) bool) {
	p.t.Helper()
	harness.Until(p.t, "the trigger of "+stage+" has moved on", func() bool {
		return slices.ContainsFunc(p.triggers(), func(trigger starter.Trigger) bool { return trigger.Stage == stage && holds(trigger) })
	})
}

func fired(trigger starter.Trigger) bool { return trigger.Fired }

func (p *project) sweep() []sweep.Repair {
	p.t.Helper()
	repairs, err := p.worker.Sweep(p.ctx)
	require.NoError(p.t, err)
	return repairs
}

func (p *project) queueID() string { return names.Project(p.config.Project).QueueID() }

func (p *project) describe(workflowID string) *workflowservice.DescribeWorkflowExecutionResponse {
	described, err := p.Client().DescribeWorkflowExecution(p.ctx, workflowID, "")
	require.NoError(p.t, err)
	return described
}

func (p *project) history(workflowID, execution string) []*historypb.HistoryEvent {
	events, err := history.Fetch(p.ctx, p.Client(), workflowID, execution)
	require.NoError(p.t, err)
	return events
}

// histories returns the length of each history that a workflow has had since it last started afresh, the latest first.
func (p *project) histories(workflowID string) (lengths []int) {
	for execution := ""; ; {
		events := p.history(workflowID, execution)
		lengths = append(lengths, len(events))
		if execution = events[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId(); execution == "" {
			return lengths
		}
	}
}

// rest waits until neither the queues nor the runs have anything left to do by themselves, and returns their histories' lengths.
func (p *project) rest(runs ...string) (lengths []int64) {
	p.t.Helper()
	ids := []string{p.queueID()}
	for _, run := range runs {
		ids = append(ids, p.WorkflowID(run))
	}
	harness.Until(p.t, "all is at rest", func() bool {
		before := lengths
		lengths = nil
		for _, id := range ids {
			described := p.describe(id)
			info := described.GetWorkflowExecutionInfo()
			if info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING && (described.GetPendingWorkflowTask() != nil || len(described.GetPendingActivities()) > 0) {
				return false
			}
			lengths = append(lengths, info.GetHistoryLength())
		}
		return slices.Equal(before, lengths)
	})
	return lengths
}

// ledger notes what stages were given.
type ledger struct {
	mu      sync.Mutex
	entries []string
}

func (l *ledger) note(entry string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry)
}

func (l *ledger) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// reader is a stage that notes the name and the bytes of the run's file.
func (l *ledger) reader() *flow.Node {
	return flow.Func("read", func(ctx *flow.Context) error {
		file, err := ctx.File()
		if err != nil {
			return err
		}
		content, err := os.ReadFile(file.Path)
		l.note(file.Name + "=" + string(content))
		return err
	})
}

// barrier is a stage that ends only once it is opened.
type barrier struct {
	reached chan struct{}
	opened  chan struct{}
}

func newBarrier() *barrier { return &barrier{make(chan struct{}, 100), make(chan struct{})} }

func (b *barrier) stage() *flow.Node {
	return flow.Func("hold", func(ctx *flow.Context) error {
		b.reached <- struct{}{}
		select {
		case <-b.opened:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (b *barrier) await(t *testing.T) {
	t.Helper()
	select {
	case <-b.reached:
	case <-harness.Context(t).Done():
		t.Fatal("no run reached the barrier")
	}
}

func (b *barrier) open() { close(b.opened) }

func event(name, id string) starter.Event { return starter.Event{Name: name, ID: id} }

func waited(t *testing.T, report *flow.Report, id string) flow.Waited {
	t.Helper()
	result, err := flow.Key[flow.Waited](id).In(report.Data)
	require.NoError(t, err)
	return result
}

func fileOfDay(id, pattern string) *flow.Node {
	return flow.WaitFile(id, pattern).Where(func(ctx *flow.Context) (map[string]string, error) {
		day, err := flow.Param[string]("day").Get(ctx)
		return map[string]string{"day": day}, err
	})
}

func contentOf(t *testing.T, record flow.Record) string {
	t.Helper()
	content, err := os.ReadFile(record.Path)
	require.NoError(t, err)
	return string(content)
}
