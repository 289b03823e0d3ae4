package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

const (
	maxBatch = 200
	// BatchOutput is how much the stages of a batch can write before the worker ends the batch.
	BatchOutput = 2 << 10
)

// runAhead runs a row of simple inline stages in one local activity, and remembers
// their outcomes for when each is executed. The worker goes down the row until
// a stage fails or writes much, so only the last result can break a limit.
func runAhead(ctx workflow.Context, steps []*Step, scope *Scope) {
	count := 0
	for count < min(len(steps), maxBatch) && steps[count].batchable() {
		count++
	}
	if count < 2 || steps[0].run.state.Full || scope.data.Size()+BatchOutput > flow.MaxContext {
		return
	}
	run := steps[0].run
	if noticeDeadlines(ctx); run.gate.enterInline(ctx) != nil {
		return
	}
	calls := make([]Call, count)
	for i := range calls {
		calls[i] = steps[i].newCall(MethodExecute, scope.data)
	}
	began := run.clock(ctx)
	var results []Result
	_ = callLocally(ctx, BatchActivity, "from "+steps[0].id, calls, &results) // it is tried until it succeeds
	size := 0
	for i, result := range results {
		step := steps[i]
		step.record.Began, size = began, size+weight(result)+batchOverhead
		if outcome := step.record.call(MethodExecute); i == len(results)-1 {
			step.absorb(ctx, outcome, calls[i], result)
		} else {
			outcome.Done, outcome.Changes, outcome.Recovered = true, result.Changes, result.Recovered
			run.state.Bound += weight(result)
		}
	}
	run.gate.leaveInline(ctx, size)
}

// batchOverhead makes the gate have a long row recorded every few thousand stages.
const batchOverhead = 512

// batchable reports whether the step is an inline stage that has not begun and needs no decision of the run's.
func (s *Step) batchable() bool {
	shape := s.shape
	return shape.Inline && shape.Kind == flow.KindStage && s.record.isNew() &&
		len(shape.Funcs)+len(shape.Params)+len(shape.Required) == 0 && shape.Retry.Attempts <= 1
}
