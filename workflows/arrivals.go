package workflows

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/queue"
	"github.com/sluiceflow/sluice/workflows/values"
)

const (
	verifyKey  = "verify"
	verifyCall = "once:" + verifyKey
)

// startWith gives the run the file or event that started it. A file's captures become parameters.
func (r *Run) startWith(arrival flow.Arrival) {
	arrival = withPath(arrival)
	for _, name := range values.Keys(arrival.Captures) {
		r.given[name], _ = marshal(arrival.Captures[name]) // text always encodes
	}
	r.given[contextKey(arrival)], _ = marshal(arrival) // it was JSON before
	if len(r.takenBy("")) == 0 {
		r.take("", r.state.Started, []flow.Arrival{arrival})
	}
}

func withPath(arrival flow.Arrival) flow.Arrival {
	if arrival.Kind == flow.FileArrival {
		arrival.Path = FileStandIn(arrival.ID, arrival.Name)
	}
	return arrival
}

func contextKey(arrival flow.Arrival) string {
	if arrival.Kind == flow.FileArrival {
		return flow.FileKey
	}
	return flow.EventKey
}

// take enters arrivals in the run's own record.
func (r *Run) take(stage string, now time.Time, arrivals []flow.Arrival) {
	r.state.Queued = true
	for _, arrival := range arrivals {
		arrival.Data = nil
		r.state.Taken = append(r.state.Taken, flow.Consumed{Arrival: arrival, Stage: stage, Consumed: now})
	}
}

// takenBy returns the queue keys of what one wait consumed.
func (r *Run) takenBy(stage string) (keys []string) {
	for _, taken := range r.state.Taken {
		if taken.Stage == stage {
			keys = append(keys, queue.Key(taken.Arrival))
		}
	}
	return keys
}

// forget takes what one wait consumed out of the record.
func (s *State) forget(stage string) {
	delete(s.Unsettled, stage)
	s.Taken = slices.DeleteFunc(s.Taken, func(taken flow.Consumed) bool { return taken.Stage == stage })
}

// took reports whether the step, or one below it, consumed an arrival.
func (s *Step) took(taken flow.Consumed) bool {
	return s.parent == nil || strings.HasPrefix(taken.Stage+"/", s.path+"/")
}

func (s *Step) taken() []flow.Consumed {
	return slices.DeleteFunc(slices.Clone(s.run.state.Taken), func(taken flow.Consumed) bool { return !s.took(taken) })
}

// verifyFiles keeps a run, or a stream's batch, from succeeding on part of a file.
func (s *Step) verifyFiles(ctx workflow.Context) error {
	var files []flow.Arrival
	for _, taken := range s.taken() {
		if taken.Kind == flow.FileArrival {
			files = append(files, taken.Arrival)
		}
	}
	if len(files) == 0 {
		return nil
	}
	changed, err := Once(ctx, s, verifyKey, func(ctx workflow.Context) (changed []string, err error) {
		err = errand(ctx, VerifyActivity, files).Get(ctx, &changed)
		return changed, err
	})
	s.run.changed = append(s.run.changed, changed...)
	for _, file := range files {
		if slices.Contains(changed, file.ID) {
			return newFault(s, flow.FailureFileChanged, "the file %s was still being written after it was taken; when it is whole, run: sluice files requeue %s", file.Name, file.ID)
		}
	}
	return err
}

// handBack tells the queues how the run ended, so that they can account for its files.
func (r *Run) handBack(ctx workflow.Context) {
	if !r.state.Queued {
		return
	}
	closed := &queue.Close{Run: r.id, Attempt: len(r.state.Attempts), Changed: r.changed, Keep: queue.Keys(r.state.Taken)}
	if r.status() != flow.Success {
		closed.Reason = flow.ReasonFailed
	}
	r.mail.post(ctx, queue.Message{Close: closed})
	r.mail.flush(ctx)
}
