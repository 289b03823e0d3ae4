package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/queue"
	"github.com/sluiceflow/sluice/workflows/values"
)

// streamKind runs its body for each batch of events. A finished batch is
// committed and forgotten, so a stream's memory stays the same however long it runs.
type streamKind struct{}

const progressCall = "progress"

// progress is the sum of a stream's committed batches. Their changes are in the outcome around it.
type progress struct {
	Batches int `json:"batches"`
	Events  int `json:"events"`
}

func (streamKind) Execute(ctx workflow.Context, step *Step, scope *Scope) error {
	committed := step.record.call(progressCall)
	var sum progress
	if err := cmp.Or(recall(committed, &sum), scope.Apply(committed.Changes)); err != nil {
		return err
	}
	step.wait = &waitState{}
	for !committed.Done {
		batch := scope.Fork()
		last, err := step.runBatch(ctx, batch, sum)
		if err = cmp.Or(err, scope.Join(batch)); err != nil {
			return err
		}
		sum = progress{Batches: sum.Batches + 1, Events: sum.Events + len(step.wait.Arrivals)}
		committed.Value, _ = marshal(sum) // numbers always encode
		committed.Changes, committed.Done = values.Merge(committed.Changes, batch.changed.Changes()), last
		step.commit(ctx)
	}
	return nil
}

// runBatch waits for events and hands them to the body. Last is true when the stream has ended.
func (s *Step) runBatch(ctx workflow.Context, scope *Scope, sum progress) (last bool, err error) {
	s.status, s.wait = flow.Waiting, &waitState{trigger: queue.Trigger{Before: sum.Events}}
	stopped := s.inTime(ctx, func(ctx workflow.Context) error { return s.listen(ctx, scope) })
	err = s.concludeWait(scope, stopped)
	if err = cmp.Or(err, s.settle(ctx, stopped == nil)); err != nil || stopped != nil {
		return true, err
	}
	s.status = flow.InProgress
	if err := s.Add(s.instance(sum.Batches), s.shape.Children[0], nil).Execute(ctx, scope); err != nil {
		return true, err
	}
	err = s.Compute(ctx, scope, flow.FuncUntil, &last)
	return last, err
}

// commit moves the stream's position past the batch and drops all memory of it.
func (s *Step) commit(ctx workflow.Context) {
	run := s.run
	run.mail.post(ctx, queue.Message{Commit: &queue.Commit{Run: run.id, Keys: run.takenBy(s.path)}})
	run.state.forget(s.path)
	s.walk(func(step *Step) bool {
		run.planned -= step.reserved
		return true
	})
	s.children, s.record.Children = nil, nil
	delete(s.record.Calls, waitCall)
	delete(s.record.Calls, flow.FuncUntil)
}

func (streamKind) Skip(workflow.Context, *Step, *Scope) {}

func (streamKind) Cancel(ctx workflow.Context, step *Step, scope *Scope) error {
	if len(step.children) == 0 {
		step.nothingToUndo()
	}
	return Reverse(ctx, step.children, scope)
}
