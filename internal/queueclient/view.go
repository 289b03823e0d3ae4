package queueclient

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"
	"golang.org/x/sync/errgroup"

	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// View is the queues as they are once every message that Temporal has accepted is applied.
type View struct {
	*queue.State
	// Exists is false for a project that has never used its queues.
	Exists bool
	// Running is false if the workflow is missing or has been terminated.
	Running bool

	execution *workflowpb.WorkflowExecutionInfo
	// pages are those that the execution may not have released yet.
	pages []string
}

// Read computes the queues' state from their history. It needs no worker.
func (c *Client) Read(ctx context.Context) (*View, error) { return c.Refresh(ctx, nil) }

// Refresh is like Read, but costs one small request if nothing has happened since last was read.
func (c *Client) Refresh(ctx context.Context, last *View) (*View, error) {
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, c.Project.QueueID(), "")
	if history.IsGone(err) {
		return &View{State: queue.New(queue.Summary{})}, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the queues: %w", history.Explain(err))
	}
	info := described.GetWorkflowExecutionInfo()
	view := &View{Exists: true, Running: history.IsRunning(info), execution: info}
	if last != nil && history.Same(last.execution, info) && described.GetPendingWorkflowTask() == nil {
		view.State, view.pages = last.State, last.pages
		view.Apply(time.Now(), nil)
		return view, nil
	}
	folded, err := c.foldSettled(ctx, info.GetExecution().GetRunId())
	if err != nil {
		return nil, fmt.Errorf("read the queues: %w", history.Explain(err))
	}
	view.State, view.pages = folded.state, slices.Concat(folded.input.Pages, folded.input.Stale)
	view.Apply(time.Now(), folded.unseen)
	return view, nil
}

// Dispatching reports whether the queues may still be sending an offer that a view read before this call shows.
func (c *Client) Dispatching(ctx context.Context) (bool, error) {
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, c.Project.QueueID(), "")
	if err != nil {
		return false, fmt.Errorf("read the queues: %w", history.Explain(err))
	}
	return described.GetPendingWorkflowTask() != nil || len(described.GetPendingActivities()) > 0, nil
}

// foldSettled waits out a workflow task that is under way, because the server
// keeps signals that come during one out of the history until it ends.
func (c *Client) foldSettled(ctx context.Context, execution string) (*folded, error) {
	events, err := history.Fetch(ctx, c.Temporal, c.Project.QueueID(), execution)
	if err != nil {
		return nil, err
	}
	if events[len(events)-1].GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED {
		if err := c.awaitGrowth(ctx, execution, int64(len(events))); err != nil {
			return nil, err
		}
		if events, err = history.Fetch(ctx, c.Temporal, c.Project.QueueID(), ""); err != nil {
			return nil, err
		}
	}
	return c.fold(ctx, events)
}

func (c *Client) awaitGrowth(ctx context.Context, execution string, length int64) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		described, err := c.Temporal.DescribeWorkflowExecution(ctx, c.Project.QueueID(), execution)
		if err != nil || described.GetWorkflowExecutionInfo().GetHistoryLength() > length || described.GetPendingWorkflowTask().GetState() != enumspb.PENDING_WORKFLOW_TASK_STATE_STARTED {
			return err
		}
		time.Sleep(pause)
	}
}

// folded is the state that the workflow had at its last completed task.
type folded struct {
	input queue.Input
	state *queue.State
	// signals counts those in state. Unseen holds the messages of later ones.
	signals int
	unseen  []queue.Message
}

func (c *Client) fold(ctx context.Context, events []*historypb.HistoryEvent) (*folded, error) {
	f := &folded{}
	err := c.Converter.FromPayloads(events[0].GetWorkflowExecutionStartedEventAttributes().GetInput(), &f.input)
	if err != nil {
		return nil, err
	}
	pages, reading := make([]queue.Page, len(f.input.Pages)), errgroup.Group{}
	reading.SetLimit(runtime.GOMAXPROCS(0))
	for i, id := range f.input.Pages {
		reading.Go(func() (err error) {
			pages[i], err = c.ReadPage(ctx, id)
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	f.state, err = f.input.Restore(func(index int) (queue.Page, error) { return pages[index], nil })
	if err != nil {
		return nil, err
	}
	var taskStarted time.Time
	signals, dispatches := 0, map[int64]bool{}
	for _, event := range events {
		switch event.GetEventType() {
		case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
			if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal.GetSignalName() == queue.PostSignal {
				signals++
				// The workflow drops a signal that it cannot decode, and so must we.
				if messages := []queue.Message(nil); c.Converter.FromPayloads(signal.GetInput(), &messages) == nil {
					f.unseen = append(f.unseen, messages...)
				}
			}
		case enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED:
			taskStarted = event.GetEventTime().AsTime()
		case enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
			if signals > f.signals {
				f.state.Apply(taskStarted, f.unseen)
				f.signals, f.unseen = signals, nil
			}
		case enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
			dispatches[event.GetEventId()] = event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName() == queue.DispatchActivity
		case enumspb.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
			if completed := event.GetActivityTaskCompletedEventAttributes(); dispatches[completed.GetScheduledEventId()] {
				var started []string
				if err := c.Converter.FromPayloads(completed.GetResult(), &started); err != nil {
					return nil, err
				}
				f.state.Started(started)
			}
		default:
		}
	}
	return f, nil
}

// ReadPage returns one stored page.
func (c *Client) ReadPage(ctx context.Context, id string) (page queue.Page, err error) {
	raw, err := c.LoadPage(ctx, id)
	if err == nil {
		err = converter.GetDefaultDataConverter().FromPayload(raw.Payload(), &page)
	}
	return page, err
}

// LoadPage returns one stored page without decoding it.
func (c *Client) LoadPage(ctx context.Context, id string) (raw converter.RawValue, err error) {
	events, err := history.Fetch(ctx, c.Temporal, id, "")
	if err == nil {
		err = c.Converter.FromPayload(events[0].GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads()[0], &raw)
	}
	if err != nil {
		return raw, fmt.Errorf("read page %s: %w", id, err)
	}
	return raw, nil
}

// Archived returns the records that have left the queues for an archive, oldest first.
func (c *Client) Archived(ctx context.Context, view *View) (entries []*queue.Entry, err error) {
	for _, archive := range view.Archives {
		page, err := c.ReadPage(ctx, archive.Page)
		if err != nil && !history.IsGone(err) {
			return nil, err
		}
		entries = append(entries, page.Entries...)
	}
	return entries, nil
}
