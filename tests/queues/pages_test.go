package queues

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
	"github.com/sluiceflow/sluice/workflows/queue"
)

func TestASaveThatIsCutOffLeavesNoPageBehind(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitEvent("w", "e")))
	var stray atomic.Pointer[string]
	p.intercept(func(request any) (bool, error) {
		start, _ := request.(*workflowservice.StartWorkflowExecutionRequest)
		if start.GetWorkflowType().GetName() != queue.PageWorkflowType || stray.Load() != nil {
			return false, nil
		}
		_, err := p.Client().WorkflowService().StartWorkflowExecution(p.ctx, start)
		assert.NoError(t, err)
		stray.Store(&start.WorkflowId)
		return true, status.Error(codes.FailedPrecondition, "the answer is lost")
	})
	events := make([]starter.Event, 1_500)
	for i := range events {
		events[i] = event("e", fmt.Sprint(i))
	}
	p.config.HistoryLength = 20
	p.start().send(events...)
	harness.Until(t, "the next save has ended the page", func() bool {
		p.send(events[0])
		return stray.Load() != nil && p.describe(*stray.Load()).GetWorkflowExecutionInfo().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED
	})
	p.rest()
	assert.Len(t, p.records(starter.FileFilter{Kind: flow.EventArrival, State: flow.StateWaiting}), len(events))
}
