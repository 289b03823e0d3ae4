package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/codec"
	"github.com/sluiceflow/sluice/internal/text"
)

const (
	// recordWeight is at least what an empty step adds to the compressed state or report.
	recordWeight = 16
	// timesWeight is at least what a step's times add to the compressed report.
	timesWeight = 16
	// slack keeps the state from being measured at every step near the limit.
	slack = 256 << 10
	// abridgedMessage is what is kept of an error once the state is full.
	abridgedMessage = 60
)

// Weight is at least what a shape adds to the compressed state.
func Weight(shape *flow.Shape) (weight int) {
	shape.Walk(func(node *flow.Shape) {
		weight += recordWeight + len(node.ID) + len(node.Config) + len(node.Trigger.File) + flow.Changes{Set: node.Params}.Size()
	})
	return weight
}

func (r *Run) newRecord(id string) *record {
	r.state.Bound += recordWeight + len(id)
	return &record{}
}

// charge accounts for size bytes that step has just added to the state. It
// returns a fault if they do not fit, and the caller must then take them out again.
func (r *Run) charge(ctx workflow.Context, step *Step, size int) *fault {
	state := r.state
	if size == 0 {
		return nil
	}
	if !state.Full || step.inHook() {
		if state.Bound += size; state.Bound <= flow.MaxRecord+slack {
			return nil
		}
		if state.Bound = measure(ctx, r.input); state.Bound <= flow.MaxRecord {
			return nil
		}
		state.Full, state.Bound = true, flow.MaxRecord+slack
	}
	return newFault(step, flow.FailureLimit,
		"the run must remember all that its stages wrote, and that has passed the limit of %d bytes after compression; keep large data in files and pass their paths", flow.MaxRecord)
}

// fit drops the times from a final report that would not fit one payload with them.
// The rest holds no more than the state does, which fits.
func (r *Run) fit(ctx workflow.Context, report *flow.Report) {
	if r.state.Bound+r.planned*timesWeight <= flow.MaxRecord || measure(ctx, report) <= flow.MaxRecord+slack {
		return
	}
	for _, stage := range report.All() {
		stage.Started, stage.Ended = time.Time{}, time.Time{}
	}
}

// measure returns the compressed size of a JSON value. It is recorded, since another release may compress a little differently.
func measure(ctx workflow.Context, value any) (size int) {
	measured := workflow.SideEffect(ctx, func(workflow.Context) any {
		size, _ := codec.Size(value) //workflowcheck:ignore the result is recorded; the value was JSON before
		return size
	})
	_ = measured.Get(&size) // an int always decodes
	return size
}

// reserve refuses the steps that copies of shape would add past the run's limit.
func (s *Step) reserve(shape *flow.Shape, copies int) error {
	count := s.run.survey(shape)
	if s.run.planned+count*copies > flow.MaxStages {
		return newFault(s, flow.FailureLimit, "the run would have more than %d stages; split the work over several runs", flow.MaxStages)
	}
	if s.level > 2*flow.MaxDepth {
		return newFault(s, flow.FailureLimit, "dynamic stages are nested more than %d deep", flow.MaxDepth)
	}
	s.reserved = count * copies
	s.run.planned += s.reserved
	return nil
}

func (s *Step) inHook() bool { return s.hook != "" || s.parent != nil && s.parent.inHook() }

func (f *fault) abridge() {
	f.Message, f.Chain = text.Cut(f.Message, abridgedMessage), nil
}
