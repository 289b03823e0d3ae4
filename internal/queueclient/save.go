package queueclient

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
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
// Activity and attempt are those of the activity that calls it.
func (c *Client) Save(ctx context.Context, execution, activity string, attempt int) (queue.Saved, error) {
	volume := func(attempt int) string {
		return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d", execution, activity, attempt)))
	}
	for earlier := 1; earlier < attempt; earlier++ {
		if err := c.discard(ctx, volume(earlier)); err != nil {
			return queue.Saved{}, fmt.Errorf("discard the pages of an unfinished save: %w", err)
		}
	}
	events, err := history.Fetch(ctx, c.Temporal, c.Project.QueueID(), execution)
	if err != nil {
		return queue.Saved{}, err
	}
	folded, err := c.fold(ctx, events)
	if err != nil {
		return queue.Saved{}, err
	}
	input, err := c.store(ctx, volume(attempt), folded.state.Snapshot())
	return queue.Saved{Input: input, Signals: folded.signals}, err
}

// pageID numbers the pages of one save, so that they can be found although the save never returned.
func (c *Client) pageID(volume string, number int) string {
	return fmt.Sprintf("%s:%s-%d", c.Project.QueueID(), volume, number)
}

func (c *Client) discard(ctx context.Context, volume string) error {
	for number := 0; ; number++ {
		id := c.pageID(volume, number)
		_, err := c.Temporal.DescribeWorkflowExecution(ctx, id, "")
		if history.IsGone(err) {
			return nil
		} else if err == nil {
			err = c.Temporal.TerminateWorkflow(ctx, id, "", "its save did not finish")
		}
		if err != nil && !history.IsGone(err) {
			return err
		}
	}
}

func (c *Client) store(ctx context.Context, volume string, snapshot queue.Snapshot) (queue.Input, error) {
	input := queue.Input{Summary: snapshot.Summary}
	for number, page := range snapshot.Retired {
		id := c.pageID(volume, number)
		if err := c.storePage(ctx, id, page, max(time.Until(snapshot.Until), time.Second)); err != nil {
			return input, err
		}
		input.Archives = append(input.Archives, queue.Archive{Page: id, Until: snapshot.Until})
	}
	if pages := snapshot.Pages; len(pages) == 1 && len(pages[0].Entries)+len(pages[0].Triggers) <= maxCarried {
		input.Page = pages[0]
		return input, nil
	}
	for number, page := range snapshot.Pages {
		id := c.pageID(volume, len(snapshot.Retired)+number)
		if err := c.storePage(ctx, id, page, 0); err != nil {
			return input, err
		}
		input.Pages = append(input.Pages, id)
	}
	return input, nil
}

func (c *Client) storePage(ctx context.Context, id string, page queue.Page, keep time.Duration) error {
	options := client.StartWorkflowOptions{ID: id, TaskQueue: c.Project.QueueTaskQueue(), WorkflowExecutionErrorWhenAlreadyStarted: true}
	if _, err := c.Temporal.ExecuteWorkflow(ctx, options, queue.PageWorkflowType, page, keep); err != nil {
		return fmt.Errorf("store a page of the queues: %w", err)
	}
	return nil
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
	input, err := c.store(ctx, rand.Text(), view.Snapshot())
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
