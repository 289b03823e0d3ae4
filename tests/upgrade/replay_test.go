package upgrade_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/codec"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const savedHistories = "testdata/histories.zip"

func TestRecordedHistoriesReplay(t *testing.T) {
	t.Parallel()
	if *recordFlag {
		recordHistories(t)
	}
	archive, covered := openArchive(t, savedHistories), map[string]bool{}
	for _, file := range archive.File {
		content, err := file.Open()
		require.NoError(t, err)
		events, err := client.HistoryFromJSON(content, client.HistoryJSONOptions{})
		require.NoError(t, err)
		started, last := events.Events[0].GetWorkflowExecutionStartedEventAttributes(), events.Events[len(events.Events)-1]
		execution := workflow.Execution{ID: started.GetWorkflowId(), RunID: strings.TrimSuffix(file.Name, ".json")}
		report, err := replay(execution, events)
		if !assert.NoError(t, err, "%s in %s", execution.ID, file.Name) {
			continue
		}

		kind := started.GetWorkflowType().GetName()
		if report != nil {
			kind = "run"
			coverRun(t, covered, report, last)
		}
		covered[kind+" "+last.GetEventType().String()] = true
		if spoil(events) {
			_, err = replay(execution, events)
			require.ErrorContains(t, err, "nondeterministic", "a history that differs must not replay")
		}
	}
	for _, wanted := range []string{
		flow.KindStage, flow.KindFlow, flow.KindParallel, flow.KindDynamic, flow.KindForEach, flow.KindWait, flow.KindStream,
		string(flow.InProgress), string(flow.Success), string(flow.Failed), string(flow.Cancelled), string(flow.CancellationFailed),
		"a further attempt", "run WorkflowExecutionContinuedAsNew",
		queue.WorkflowType + " WorkflowExecutionContinuedAsNew", queue.PageWorkflowType + " WorkflowExecutionCompleted",
	} {
		assert.True(t, covered[wanted], "no history has: %s", wanted)
	}
}

// replay returns a report if the history is that of a run.
func replay(execution workflow.Execution, events *historypb.History) (*flow.Report, error) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DataConverter: codec.Converter(), DisableDeadlockDetection: true})
	if err != nil {
		return nil, err
	}
	var run *workflows.Run
	interpreter := &workflows.Interpreter{Observe: func(observed *workflows.Run) { run = observed }}
	replayer.RegisterDynamicWorkflow(interpreter.Workflow, workflow.DynamicRegisterOptions{})
	replayer.RegisterWorkflowWithOptions(queue.Workflow, workflow.RegisterOptions{Name: queue.WorkflowType})
	replayer.RegisterWorkflowWithOptions(queue.PageWorkflow, workflow.RegisterOptions{Name: queue.PageWorkflowType})
	err = replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), events,
		worker.ReplayWorkflowHistoryOptions{OriginalExecution: execution})
	if err != nil || run == nil {
		return nil, err
	}
	return run.Report(), nil
}

// coverRun notes what the run has been through, and checks that a closed one ends as it did when it was recorded.
func coverRun(t *testing.T, covered map[string]bool, report *flow.Report, last *historypb.HistoryEvent) {
	covered[string(report.Status)] = true
	covered["a further attempt"] = covered["a further attempt"] || len(report.Attempts) > 0
	for _, stage := range report.All() {
		covered[stage.Type] = covered[stage.Type] || stage.Status == flow.Success
	}
	result := last.GetWorkflowExecutionCompletedEventAttributes().GetResult()
	if failure := last.GetWorkflowExecutionFailedEventAttributes().GetFailure(); failure != nil {
		result = failure.GetApplicationFailureInfo().GetDetails()
	}
	if result != nil {
		var recorded flow.Report
		require.NoError(t, codec.Converter().FromPayloads(result, &recorded))
		assert.Equal(t, recorded.String(), report.String(), report.ID)
	}
}

// spoil renames the first activity that ran to its end, if there is one.
func spoil(events *historypb.History) bool {
	for _, event := range events.Events {
		if completed := event.GetActivityTaskCompletedEventAttributes(); completed != nil {
			events.Events[completed.GetScheduledEventId()-1].GetActivityTaskScheduledEventAttributes().ActivityType.Name = "another"
			return true
		}
	}
	return false
}
