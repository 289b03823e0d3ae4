package workflows

import (
	"cmp"
	"slices"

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
	// Last holds the keys of the latest batch, while the stream goes on.
	Last []string `json:"last,omitempty"`
	// Overdue is true once an event has come after the stream's deadline.
	Overdue bool `json:"overdue,omitempty"`
}

func (streamKind) Execute(ctx workflow.Context, step *Step, scope *Scope) error {
	committed := step.record.call(progressCall)
	if earlier := step.run.state.Streams[step.path]; earlier != nil {
		*committed = *earlier
		delete(step.run.state.Streams, step.path)
	}
	var sum progress
	if err := cmp.Or(recall(committed, &sum), scope.Apply(committed.Changes)); err != nil {
		return err
	}
	step.wait = &waitState{}
	// The run may have been terminated before the queues heard of its latest batch.
	step.announce(ctx, sum.Last)
	for !committed.Done {
		batch := scope.Fork()
		last, err := step.runBatch(ctx, batch, sum)
		if err = cmp.Or(err, scope.Join(batch)); err != nil {
			return err
		}
		sum = progress{Batches: sum.Batches + 1, Events: sum.Events + len(step.wait.Arrivals), Overdue: step.wait.gotAfter(step.deadline())}
		if keys := step.commit(ctx); !last {
			sum.Last = keys
		}
		committed.Value, _ = marshal(sum) // numbers and text always encode
		committed.Changes, committed.Done = values.Merge(committed.Changes, batch.changed.Changes()), last
	}
	return nil
}

// runBatch waits for events and hands them to the body. Last is true when the stream has ended.
func (s *Step) runBatch(ctx workflow.Context, scope *Scope, sum progress) (last bool, err error) {
	s.status, s.wait = flow.Waiting, &waitState{trigger: queue.Trigger{Before: sum.Events}, overdue: sum.Overdue}
	stopped := s.inTime(ctx, func(ctx workflow.Context) error { return s.listen(ctx, scope) })
	err = s.concludeWait(scope, stopped)
	s.settle(ctx, err == nil && stopped == nil)
	if err != nil || stopped != nil {
		return true, err
	}
	s.status = flow.InProgress
	ctx, cancel := s.outsideCascade(ctx)
	last, err = s.runBody(ctx, scope, sum.Batches)
	cancel()
	return last, err
}

func (s *Step) runBody(ctx workflow.Context, scope *Scope, batch int) (last bool, err error) {
	if err := s.Add(s.instance(batch), s.shape.Children[0], nil).Execute(ctx, scope); err != nil {
		return true, err
	}
	if err := s.verifyFiles(ctx); err != nil {
		return true, err
	}
	err = s.Compute(ctx, scope, flow.FuncUntil, &last)
	return last, err
}

// outsideCascade returns a context that the cascades around a stream cannot stop, so that a batch that has begun is finished.
func (s *Step) outsideCascade(ctx workflow.Context) (workflow.Context, workflow.CancelFunc) {
	if s.parent.shape.Kind != flow.KindWait {
		return ctx, func() {}
	}
	outer, _ := ctx.Value(stopperKey{}).(*stopper)
	for level := s.parent.cascadeRoot().level; outer != nil && outer.level >= level; {
		outer = outer.outer
	}
	ctx, cancel := workflow.WithCancel(workflow.WithValue(detach(ctx), stopperKey{}, outer))
	if outer.stopped() {
		cancel()
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		if workflow.Await(ctx, outer.stopped) == nil {
			cancel()
		}
	})
	return ctx, cancel
}

func (s *stopper) stopped() bool { return s != nil && (s.reason != nil || s.outer.stopped()) }

// hasOpenBatch reports whether a part of a cascade holds a stream with a batch that is not committed.
func (s *Step) hasOpenBatch() bool {
	if s.shape.Kind == flow.KindStream {
		return len(s.children) > 0
	}
	return slices.ContainsFunc(s.children, (*Step).hasOpenBatch)
}

// commit moves the stream's position past the batch and drops all memory of it.
func (s *Step) commit(ctx workflow.Context) (keys []string) {
	run := s.run
	keys = queue.Keys(s.taken())
	s.announce(ctx, keys)
	run.state.Taken = slices.DeleteFunc(run.state.Taken, s.took)
	s.walk(func(step *Step) bool {
		run.planned -= step.reserved
		return true
	})
	s.children, s.record.Children = nil, nil
	delete(s.record.Calls, waitCall)
	delete(s.record.Calls, verifyCall)
	delete(s.record.Calls, flow.FuncUntil)
	return keys
}

func (s *Step) announce(ctx workflow.Context, committed []string) {
	if len(committed) > 0 {
		s.run.mail.post(ctx, queue.Message{Commit: &queue.Commit{Run: s.run.id, Stage: s.path, Keys: committed}})
	}
}

func (streamKind) Skip(workflow.Context, *Step, *Scope) {}

func (streamKind) Cancel(ctx workflow.Context, step *Step, scope *Scope) error {
	if len(step.children) == 0 {
		step.nothingToUndo()
	}
	return Reverse(ctx, step.children, scope)
}
