package queue

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
)

// The names under which the queues are known to Temporal.
const (
	WorkflowType     = flow.ReservedPrefix + "queues"
	PageWorkflowType = flow.ReservedPrefix + "page"
	// PostSignal carries a list of [Message].
	PostSignal = flow.ReservedPrefix + "post"
	// ReleaseSignal ends a page that is no longer needed.
	ReleaseSignal = flow.ReservedPrefix + "release"
	// FullMemo is true while senders must hold back new arrivals.
	FullMemo = "full"

	// DispatchActivity carries out a [Dispatch] and returns the ids of the runs that now exist.
	DispatchActivity = flow.ReservedPrefix + "dispatch"
	// SaveActivity computes the state from the workflow's history, stores it and returns a [Saved].
	SaveActivity = flow.ReservedPrefix + "save"
	// LoadActivity returns the [Page] with the given id.
	LoadActivity = flow.ReservedPrefix + "load"
	// ReleaseActivity releases the pages with the given ids.
	ReleaseActivity = flow.ReservedPrefix + "release"
)

// Input is the state with which the queues' workflow begins.
type Input struct {
	Summary
	// Page holds a small state. A larger one is in Pages, each the input of a workflow of its own.
	Page  Page     `json:"page,omitzero"`
	Pages []string `json:"pages,omitempty"`
	// Backlog holds the messages that came after the state was saved.
	Backlog []Batch `json:"backlog,omitempty"`
	// Stale lists the pages of earlier states.
	Stale []string `json:"stale,omitempty"`
}

// Batch is the messages that reached the workflow in one task.
type Batch struct {
	Time     time.Time `json:"time"`
	Messages []Message `json:"messages"`
	// signal is the number of signals that the workflow had received with the batch's last one.
	signal int
}

// Saved is a stored state, and the number of the workflow's signals that it covers.
type Saved struct {
	Input
	Signals int `json:"signals"`
}

// TaskTimeout is long enough for a busy worker to replay the whole state in one workflow task.
// It is no longer than that, since the queues stand still for as long when a worker dies in a task.
func (in *Input) TaskTimeout() time.Duration {
	return min(10*time.Second+time.Duration(len(in.Pages))*time.Second, 2*time.Minute)
}

// Restore rebuilds the queues from an input. Load returns the page with a given index.
func (in *Input) Restore(load func(index int) (Page, error)) (*State, error) {
	state := New(in.Summary)
	state.Load(in.Page)
	for index := range in.Pages {
		page, err := load(index)
		if err != nil {
			return nil, err
		}
		state.Load(page)
	}
	state.Loaded()
	for _, batch := range in.Backlog {
		state.Apply(batch.Time, batch.Messages)
	}
	return state, nil
}

const (
	maxDispatches = 4
	maxSignals    = 5_000
	maxGrowth     = 6 << 20
	maxBacklog    = 1 << 20
)

type hosted struct {
	state *State
	// received holds the batches that no saved state is known to cover, of which the first applied are in state.
	received []Batch
	applied  int
	signals  int
	messages int
	saving   bool
	full     bool
	// released is ready once the pages of earlier states have been let go.
	released workflow.Future
}

// Workflow keeps the queues. It goes on with its work while an activity saves
// the state, and then continues as new with the messages that came meanwhile.
func Workflow(ctx workflow.Context, input Input) error {
	// Cancelling the queues from the Web UI would only lose time, so it does nothing.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	queues := &hosted{}
	workflow.Go(ctx, queues.receive)
	if err := queues.restore(ctx, input); err != nil {
		return err
	}
	for range maxDispatches {
		workflow.Go(ctx, queues.dispatch)
	}
	info := workflow.GetInfo(ctx)
	baseEvents, baseBytes := info.GetCurrentHistoryLength(), info.GetCurrentHistorySize()
	// Saving costs in step with the number of records, so large queues do it less often.
	usual := min(2_000+len(queues.state.entries)/5, 20_000)
	// A history must not outgrow the state that its task timeout was chosen for, however well its signals compress.
	maxMessages := max(20_000, len(queues.state.entries)/2)
	err := workflow.Await(ctx, func() bool {
		events := cmp.Or(queues.state.settings().HistoryLength, usual)
		return info.GetCurrentHistoryLength()-baseEvents > events || info.GetCurrentHistorySize()-baseBytes > maxGrowth ||
			queues.signals > maxSignals || queues.messages > maxMessages
	})
	if err != nil {
		return err
	}
	return queues.continueAsNew(ctx, input.Pages)
}

func (q *hosted) restore(ctx workflow.Context, input Input) error {
	pages := make([]workflow.Future, len(input.Pages))
	state, err := input.Restore(func(index int) (page Page, err error) {
		// A few pages load ahead. All at once would make one workflow task too long.
		for ahead := index; ahead < min(index+4, len(pages)); ahead++ {
			if pages[ahead] == nil {
				pages[ahead] = errand(ctx, LoadActivity, input.Pages[ahead])
			}
		}
		err = pages[index].Get(ctx, &page)
		pages[index] = nil
		return page, err
	})
	if err != nil {
		return err
	}
	q.state, q.full = state, !state.Full()
	if len(input.Stale) > 0 {
		q.released = errand(ctx, ReleaseActivity, input.Stale)
	}
	q.catchUp(ctx)
	return nil
}

func (q *hosted) receive(ctx workflow.Context) {
	signals := workflow.GetSignalChannel(ctx, PostSignal)
	for workflow.Await(ctx, func() bool { return signals.Len() > 0 }) == nil {
		q.drain(ctx, signals)
	}
}

func (q *hosted) drain(ctx workflow.Context, signals workflow.ReceiveChannel) {
	batch := Batch{Time: workflow.Now(ctx)}
	// The count includes signals that cannot be decoded, which the channel drops, as the history does.
	q.signals += signals.Len()
	for messages := []Message(nil); signals.ReceiveAsync(&messages); messages = nil {
		batch.Messages = append(batch.Messages, messages...)
	}
	batch.signal, q.messages = q.signals, q.messages+len(batch.Messages)
	q.received = append(q.received, batch)
	q.catchUp(ctx)
}

func (q *hosted) catchUp(ctx workflow.Context) {
	if q.state == nil {
		return
	}
	for ; q.applied < len(q.received); q.applied++ {
		q.state.Apply(q.received[q.applied].Time, q.received[q.applied].Messages)
	}
	if !q.saving {
		q.received, q.applied = nil, 0
	}
	if q.full != q.state.Full() {
		q.full = !q.full
		_ = workflow.UpsertMemo(ctx, map[string]any{FullMemo: q.full}) // a bool always encodes
	}
}

func (q *hosted) dispatch(ctx workflow.Context) {
	for workflow.Await(ctx, q.state.HasWork) == nil {
		var started []string
		if work, found := q.state.Work(); found && errand(ctx, DispatchActivity, work).Get(ctx, &started) == nil {
			q.state.Started(started)
		}
	}
}

func (q *hosted) continueAsNew(ctx workflow.Context, stale []string) error {
	if q.released != nil {
		if err := q.released.Get(ctx, nil); err != nil {
			return err
		}
	}
	q.saving = true
	for {
		var saved Saved
		if err := errand(ctx, SaveActivity).Get(ctx, &saved); err != nil {
			return err
		}
		if signals := workflow.GetSignalChannel(ctx, PostSignal); signals.Len() > 0 {
			q.drain(ctx, signals)
		}
		size := 0
		for _, batch := range q.received {
			if batch.signal > saved.Signals {
				saved.Backlog, size = append(saved.Backlog, batch), size+batch.size()
			}
		}
		if saved.Stale = stale; size <= maxBacklog {
			return workflow.NewContinueAsNewError(workflow.WithWorkflowTaskTimeout(ctx, saved.TaskTimeout()), WorkflowType, saved.Input)
		}
		stale = append(stale, saved.Pages...)
	}
}

// size is about the batch's length after compression, at worst.
func (b Batch) size() (size int) {
	for _, message := range b.Messages {
		size += message.Size()
	}
	return size
}

// Size is about the message's length after compression, at worst.
func (m Message) Size() int {
	switch {
	case m.Arrive != nil:
		return 96 + len(m.Arrive.Name) + len(m.Arrive.ID) + len(m.Arrive.Key) + len(m.Arrive.Data) + len(m.Arrive.Detail)
	case m.Register != nil:
		return (&Armed{Trigger: *m.Register}).weight() + 32*len(m.Register.Keep)
	case m.Settle != nil:
		return 64 + 32*len(m.Settle.Keep)
	case m.Commit != nil:
		return 64 + 32*len(m.Commit.Keys)
	case m.Close != nil:
		return 64 + 32*len(m.Close.Keep)
	case m.Settings != nil:
		return 64 + 32*len(m.Settings.Routes)
	default:
		return 64
	}
}

// errand runs an activity until it succeeds.
func errand(ctx workflow.Context, name string, args ...any) workflow.Future {
	options := workflow.ActivityOptions{
		StartToCloseTimeout: 5 * time.Minute,
		HeartbeatTimeout:    10 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 5 * time.Second},
	}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), name, args...)
}

// PageWorkflow holds one page in its input, until it is released or, if keep is not zero, that time has passed.
func PageWorkflow(ctx workflow.Context, _ converter.RawValue, keep time.Duration) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if keep > 0 {
		return workflow.Sleep(ctx, keep)
	}
	workflow.GetSignalChannel(ctx, ReleaseSignal).Receive(ctx, nil)
	return nil
}
