package queueclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// maxCarried is the most entries and triggers that travel in the workflow's own input.
const maxCarried = 1_000

// Save stores the state that an execution of the queues has reached, for the next one to begin with.
func (c *Client) Save(ctx context.Context, execution string) (queue.Saved, error) {
	events, err := history.Fetch(ctx, c.Temporal, c.Project.QueueID(), execution)
	if err != nil {
		return queue.Saved{}, err
	}
	folded, err := c.fold(ctx, events)
	if err != nil {
		return queue.Saved{}, err
	}
	input, err := c.store(ctx, folded.state.Snapshot())
	return queue.Saved{Input: input, Signals: folded.signals}, err
}

func (c *Client) store(ctx context.Context, snapshot queue.Snapshot) (queue.Input, error) {
	input := queue.Input{Summary: snapshot.Summary}
	for _, page := range snapshot.Retired {
		id, err := c.storePage(ctx, page, max(time.Until(snapshot.Until), time.Second))
		if err != nil {
			return input, err
		}
		input.Archives = append(input.Archives, queue.Archive{Page: id, Until: snapshot.Until})
	}
	if pages := snapshot.Pages; len(pages) == 1 && len(pages[0].Entries)+len(pages[0].Triggers) <= maxCarried {
		input.Page = pages[0]
		return input, nil
	}
	for _, page := range snapshot.Pages {
		id, err := c.storePage(ctx, page, 0)
		if err != nil {
			return input, err
		}
		input.Pages = append(input.Pages, id)
	}
	return input, nil
}

func (c *Client) storePage(ctx context.Context, page queue.Page, keep time.Duration) (string, error) {
	options := client.StartWorkflowOptions{ID: c.Project.QueueID() + ":" + rand.Text(), TaskQueue: c.Project.QueueTaskQueue()}
	if _, err := c.Temporal.ExecuteWorkflow(ctx, options, queue.PageWorkflowType, page, keep); err != nil {
		return "", fmt.Errorf("store a page of the queues: %w", err)
	}
	return options.ID, nil
}

// Release ends pages that are no longer needed. They stay readable for the namespace's retention.
func (c *Client) Release(ctx context.Context, pages []string) error {
	for _, id := range pages {
		if err := c.Temporal.SignalWorkflow(ctx, id, "", queue.ReleaseSignal, nil); err != nil && !history.IsGone(err) {
			return fmt.Errorf("release page %s: %w", id, err)
		}
	}
	return nil
}

// retire ends a history that takes no more signals, because no worker has been there to continue it as new.
func (c *Client) retire(ctx context.Context) error {
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, c.Project.QueueID(), "")
	if err != nil {
		return err
	}
	// Another sender may have been quicker, so the refusal must come from this very history.
	execution := described.GetWorkflowExecutionInfo().GetExecution().GetRunId()
	if err = c.Temporal.SignalWorkflow(ctx, c.Project.QueueID(), execution, queue.PostSignal, []queue.Message{}); isOverSignalLimit(err) {
		err = c.Temporal.TerminateWorkflow(ctx, c.Project.QueueID(), execution, "the history is full; the queues go on in a new one")
	}
	if history.IsGone(err) {
		return nil
	}
	return err
}

// isOverSignalLimit goes by the text, since Temporal has no type for this refusal.
func isOverSignalLimit(err error) bool {
	var refused *serviceerror.InvalidArgument
	return errors.As(err, &refused) && strings.Contains(refused.Message, "limit for signal events")
}

// Revive starts the queues' workflow if it is not running, with all that its
// last history holds. It reports whether this call brought a closed one back.
func (c *Client) Revive(ctx context.Context) (rebuilt bool, err error) {
	view, err := c.Read(ctx)
	if err != nil || view.Running {
		return false, err
	}
	input, err := c.store(ctx, view.Snapshot())
	if err != nil {
		return false, err
	}
	input.Stale = view.pages
	_, err = c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: c.Project.QueueID(), TaskQueue: c.Project.QueueTaskQueue(),
		WorkflowTaskTimeout:                      input.TaskTimeout(),
		StaticSummary:                            "The wait queues, error queues and triggers of the project",
		WorkflowIDReusePolicy:                    enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, queue.WorkflowType, input)
	if history.IsStarted(err) {
		return false, c.Release(ctx, input.Pages)
	} else if err != nil {
		return false, fmt.Errorf("start the queues: %w", err)
	}
	return view.Exists, nil
}
