package queues

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
	"github.com/sluiceflow/sluice/tests/harness"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// repaired sweeps until something is repaired, since Temporal's listing can lag, and requires that only the given rules did it.
func (p *project) repaired(rules ...sweep.Rule) (repairs []sweep.Repair) {
	p.t.Helper()
	var found []sweep.Rule
	harness.Until(p.t, "the sweep has made its repairs", func() bool {
		for _, repair := range p.sweep() {
			repairs, found = append(repairs, repair), append(found, repair.Rule)
		}
		return len(repairs) >= len(rules)
	})
	require.ElementsMatch(p.t, rules, found, "%+v", repairs)
	return repairs
}

func (p *project) terminate(workflowID string) {
	require.NoError(p.t, p.Client().TerminateWorkflow(p.ctx, workflowID, "", "test"))
}

func (p *project) delete(workflowID string) {
	_, err := p.Client().WorkflowService().DeleteWorkflowExecution(p.ctx, &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: p.config.Temporal.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: workflowID},
	})
	require.NoError(p.t, err)
	harness.Until(p.t, "the workflow is deleted", func() bool {
		_, err := p.Client().DescribeWorkflowExecution(p.ctx, workflowID, "")
		return history.IsGone(err)
	})
}

// reset takes a run back to the workflow task with the given index, and repeats none of the signals since.
func (p *project) reset(run string, task int) {
	tasks := slices.DeleteFunc(p.history(p.WorkflowID(run), ""), func(event *historypb.HistoryEvent) bool {
		return event.GetEventType() != enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
	})
	_, err := p.Client().ResetWorkflowExecution(p.ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: p.config.Temporal.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: p.WorkflowID(run)},
		Reason: "test", WorkflowTaskFinishEventId: tasks[task].GetEventId(),
		ResetReapplyExcludeTypes: []enumspb.ResetReapplyExcludeType{enumspb.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL},
	})
	require.NoError(p.t, err)
}

// loseOnce drops the first signal of the given name whose payload holds text, and tells its sender that it arrived.
func (p *project) loseOnce(name, text string) (lost func() bool) {
	var done atomic.Bool
	p.config.AckTimeout = time.Millisecond
	p.intercept(func(request any) (bool, error) { return isSignal(request, name, text) && !done.Swap(true), nil })
	return done.Load
}

func isSignal(request any, name, text string) bool {
	signal, ok := request.(*workflowservice.SignalWorkflowExecutionRequest)
	return ok && signal.GetSignalName() == name && bytes.Contains(signal.GetInput().GetPayloads()[0].GetData(), []byte(text))
}

func TestSweepAccountsForARunThatIsGone(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*project, string){"terminated": (*project).terminate, "deleted": (*project).delete} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, flow.New("f", flow.WaitFile("w", "part*").Count(2)).OnFile("order")).start()
			p.drop("order", "order")
			run := p.await("order consumed")[0].Run
			p.drop("part1", "part")
			p.await("order consumed", "part1 consumed")
			p.rest(run)
			end(p, p.WorkflowID(run))
			p.rest()
			assert.Len(t, p.triggers(), 1)
			assert.Equal(t, []string{"order consumed", "part1 consumed"}, p.states())

			assert.Equal(t, run, p.repaired(sweep.OwnerGone)[0].Run)
			assert.Empty(t, p.triggers())
			assert.Equal(t, []string{"order abandoned", "part1 waiting"}, p.states())
			assert.Empty(t, p.sweep())
			if name == "terminated" {
				require.NoError(t, p.Retry(p.ctx, run))
				p.drop("part2", "part")
				p.finish(run, flow.Success)
				p.await("order consumed", "part1 consumed", "part2 consumed")
			}
		})
	}
}

func TestSweepRebuildsTerminatedQueues(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid"))).start()
	run := p.beginWaiting("f", nil, 1)
	p.rest(run)
	p.stop()
	p.send(event("paid", "e"), event("stray", "s"))
	p.terminate(p.queueID())
	// A worker that starts posts its routes, which would rebuild the queues.
	p.intercept(func(request any) (bool, error) { return isSignal(request, queue.PostSignal, `"settings"`), nil }).start().rest(run)
	assert.Equal(t, flow.InProgress, p.status(run))

	p.repaired(sweep.RootGone)
	p.finish(run, flow.Success)
	p.await("e consumed", "s unexpected")
}

func TestTheNextSenderRebuildsTerminatedQueues(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid").Count(2))).start()
	run := p.beginWaiting("f", nil, 1)
	p.send(event("paid", "a"))
	p.rest(run)
	p.terminate(p.queueID())
	p.send(event("paid", "a"), event("paid", "b"))
	p.finish(run, flow.Success)
	p.await("a consumed", "b consumed")
}

func TestASenderRollsOverAHistoryThatTakesNoMoreSignals(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid")))
	p.send(event("paid", "a"))
	var rolled atomic.Bool
	p.intercept(func(request any) (bool, error) {
		if _, terminates := request.(*workflowservice.TerminateWorkflowExecutionRequest); terminates {
			rolled.Store(true)
		}
		return isSignal(request, queue.PostSignal, "") && !rolled.Load(), status.Error(codes.InvalidArgument, "exceeded workflow execution limit for signal events")
	}).start().finish(p.begin("f", nil), flow.Success)
	assert.True(t, rolled.Load())
}

func TestSweepRefillsQueuesWhoseHistoryWasDeleted(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitFile("w", "part")).OnFile("order*")).start()
	p.drop("order1", "1")
	run := p.await("order1 consumed")[0].Run
	p.awaitTrigger("w", func(starter.Trigger) bool { return true })
	p.rest(run)
	// The audit leaves a second for clocks that differ.
	time.Sleep(time.Second)
	p.delete(p.queueID())
	assert.Empty(t, p.states())

	p.repaired(sweep.RootGone, sweep.WaitNotRecorded, sweep.FileWithoutRecord)
	p.await("order1 orphaned")
	p.drop("part", "part")
	p.finish(run, flow.Success)
	p.drop("order2", "2")
	p.await("order1 consumed", "part consumed", "order2 consumed")
}

func TestSweepWithdrawsTheTriggersOfARunThatWasResetToBeforeThem(t *testing.T) {
	t.Parallel()
	var passed atomic.Bool
	hold := newBarrier()
	p := newProject(t, flow.New("f",
		hold.stage().If(func(*flow.Context) (bool, error) { return passed.Swap(true), nil }),
		flow.WaitAll("all", flow.WaitEvent("a", "a"), flow.WaitEvent("b", "b")))).start()
	run := p.beginWaiting("f", nil, 2)
	p.send(event("a", "a"))
	p.rest(run)
	p.reset(run, 0)
	hold.await(t)
	p.rest()
	assert.Len(t, p.triggers(), 2)

	p.repaired(sweep.RootGone)
	p.await("a waiting")
	hold.open()
	p.send(event("b", "b"))
	assert.Len(t, p.finish(run, flow.Success).Events, 2)
}

func TestSweepRegistersTheWaitOfARunThatWasResetToBeforeItFired(t *testing.T) {
	t.Parallel()
	hold := newBarrier()
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "paid"), hold.stage())).start()
	run := p.beginWaiting("f", nil, 1)
	p.rest(run)
	p.send(event("paid", "first"))
	hold.await(t)
	p.reset(run, 1)
	hold.open()
	p.send(event("paid", "second"))
	p.rest(run)
	assert.Empty(t, p.triggers())
	assert.Equal(t, flow.InProgress, p.status(run))

	p.repaired(sweep.WaitNotRecorded)
	assert.Equal(t, "first", p.finish(run, flow.Success).Events[0].ID)
	p.await("first consumed", "second waiting")
}

func TestSweepRepairsALostSignal(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]struct {
		signal, text string
		rule         sweep.Rule
	}{
		"offer":           {queue.OfferSignal, "", sweep.NoAcknowledgement},
		"acknowledgement": {queue.PostSignal, `"ack"`, sweep.NoAcknowledgement},
		"registration":    {queue.PostSignal, `"register"`, sweep.WaitNotRecorded},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, flow.New("f", flow.WaitAll("all", flow.WaitEvent("votes", "vote").Count(2))))
			lost := p.loseOnce(lose.signal, lose.text)
			run := p.start().begin("f", nil)
			p.send(event("vote", "a"))
			harness.Until(t, "the signal is lost", lost)
			p.send(event("vote", "b"))
			p.rest(run)
			assert.Equal(t, flow.InProgress, p.status(run))

			p.repaired(lose.rule)
			assert.Len(t, p.finish(run, flow.Success).Events, 2)
			assert.Empty(t, p.sweep())
		})
	}
}

func TestSweepAccountsForARunWhoseLastWordWasLost(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", failUntil(new(atomic.Bool))).OnFile("a"))
	p.loseOnce(queue.PostSignal, `"close"`)
	p.start().drop("a", "a")
	p.finish(p.await("a consumed")[0].Run, flow.Cancelled)
	assert.Equal(t, []string{"a consumed"}, p.states())
	p.repaired(sweep.OwnerGone)
	assert.Equal(t, []string{"a failed"}, p.states())
}

func TestSweepFiresAWaitWhoseSenderNeverSignalled(t *testing.T) {
	t.Parallel()
	p := fromYAML(t, replaced(t, example(t, "sweep.md", "await_export"), "stuck_after: 10m", "stuck_after: 1ms")).start()
	run := p.beginWaiting("await_export", flow.Params{"job": "7"}, 1)
	lengths := p.rest(run)
	assert.Empty(t, p.sweep())
	require.NoError(t, os.WriteFile(filepath.Join(p.config.File.Dir, "7.finished"), nil, 0o600))
	assert.Equal(t, lengths, p.rest(run), "a no adds nothing to any history")

	p.repaired(sweep.Stuck)
	assert.True(t, waited(t, p.finish(run, flow.Success), "exported").Checked)
}

func TestAChecksErrorIsReportedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	checked := func(name string, quiet time.Duration, err error) *flow.Node {
		return flow.New(name, flow.WaitEvent("w", name).StuckAfter(quiet).Check(func(ctx *flow.Context) (bool, error) { return ctx.Sweep, err }))
	}
	p := newProject(t, checked("broken", 1, errors.New("no database")), checked("young", time.Hour, nil), checked("stuck", 1, nil)).start()
	p.beginWaiting("broken", nil, 1)
	p.beginWaiting("young", nil, 1)
	run := p.beginWaiting("stuck", nil, 1)
	repairs, err := p.worker.Sweep(p.ctx)
	assert.ErrorContains(t, err, "no database")
	require.Len(t, repairs, 1)
	assert.Equal(t, run, repairs[0].Run)
}

func TestSweepDeliversAFileWhoseWorkerStoppedBeforeItSignalled(t *testing.T) {
	t.Parallel()
	var seen ledger
	var away, tried atomic.Bool
	away.Store(true)
	p := newProject(t, flow.New("f", seen.reader()).OnFile("a.csv")).intercept(func(request any) (bool, error) {
		refused := away.Load() && isSignal(request, queue.PostSignal, `"arrive"`)
		tried.CompareAndSwap(false, refused)
		return refused, status.Error(codes.PermissionDenied, "not now")
	}).start()
	p.drop("a.csv", "bytes")
	harness.Until(t, "the file has left the inbox", tried.Load)
	p.stop()
	away.Store(false)
	p.start().rest()
	assert.NoFileExists(t, filepath.Join(p.inbox, "a.csv"))
	assert.Empty(t, p.states())

	p.repaired(sweep.FileWithoutRecord)
	p.succeedAll(p.await("a.csv consumed"))
	assert.Empty(t, p.sweep())
	assert.Equal(t, []string{"a.csv=bytes"}, seen.all())
}
