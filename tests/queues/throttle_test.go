package queues

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluiceflow/sluice/flow"
)

// throttle refuses the first requests of one type, as a server does while others use up its allowance.
// It refuses more of them than the SDK would make by itself.
func throttle[Request any](p *project) *project {
	var requests atomic.Int32
	return p.intercept(func(request any) (bool, error) {
		_, throttled := request.(Request)
		return throttled && requests.Add(1) <= 12, status.Error(codes.ResourceExhausted, "namespace rate limit exceeded")
	})
}

func TestASweepGetsItsTurnAtAThrottledListing(t *testing.T) {
	t.Parallel()
	p := throttle[*workflowservice.ListWorkflowExecutionsRequest](newProject(t, flow.New("f", flow.WaitEvent("w", "paid")))).start()
	assert.Empty(t, p.sweep())
}

func TestARemovedScheduleGoesDespiteAThrottledListing(t *testing.T) {
	t.Parallel()
	p := newProject(t, new(ledger).scheduled("removed", flow.Schedule{Cron: "0 0 29 2 *"})).start()
	p.awaitListed("removed")
	p.stop()
	p.config.Flows = []*flow.Node{flow.New("f", flow.WaitEvent("w", "paid"))}
	throttle[*workflowservice.ListSchedulesRequest](p).start().awaitGone("removed")
}
