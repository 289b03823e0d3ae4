package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/starter"
)

const (
	// upMark begins the identity under which up polls.
	upMark = "sluice-up:"
	// everyQueue is announced by an up that was given no task queues.
	everyQueue = "*"
	// A live worker polls again at least every minute.
	pollerSilence = 75 * time.Second
	// A task that has waited this long shows that no idle poller is there.
	staleBacklog = 3 * time.Second
)

func upIdentity() string {
	host, _ := os.Hostname() // the identity is as good without it
	return fmt.Sprintf("%s%d@%s", upMark, os.Getpid(), host)
}

func (s *session) service(taskQueue string) string { return s.settings.Name + ":" + taskQueue }

// announce tells other commands that this process serves the task queues, until withdraw is called.
func (s *session) announce(taskQueues []string) (withdraw func(), err error) {
	if len(taskQueues) == 0 {
		taskQueues = []string{everyQueue}
	}
	var releases []func() error
	withdraw = func() {
		for _, release := range releases {
			_ = release() // the process's end does it too
		}
	}
	for _, taskQueue := range taskQueues {
		release, err := s.folder.Announce(s.service(taskQueue))
		if err != nil {
			withdraw()
			return nil, fmt.Errorf("open data folder %s: %w", s.folder, err)
		}
		releases = append(releases, release)
	}
	return withdraw, nil
}

// served reports whether an up serves a task queue of the project.
func (s *session) served(ctx context.Context, engine *starter.Engine, taskQueue string) (served bool, err error) {
	if s.server == nil {
		served, err = s.polled(ctx, engine, taskQueue)
	} else if served, err = s.folder.Announced(s.service(everyQueue)); err == nil && !served {
		served, err = s.folder.Announced(s.service(taskQueue))
	}
	if err != nil {
		return false, fmt.Errorf("look for a worker: %w", err)
	}
	return served, nil
}

// polled asks the cluster, which goes on listing a poller for minutes after its end.
func (s *session) polled(ctx context.Context, engine *starter.Engine, taskQueue string) (bool, error) {
	tasks := enumspb.TASK_QUEUE_TYPE_ACTIVITY
	if taskQueue == names.DefaultTaskQueue {
		tasks = enumspb.TASK_QUEUE_TYPE_WORKFLOW
	}
	described, err := engine.Client().WorkflowService().DescribeTaskQueue(ctx, &workflowservice.DescribeTaskQueueRequest{
		Namespace: s.temporal.Namespace, TaskQueueType: tasks, ReportStats: true,
		TaskQueue: &taskqueuepb.TaskQueue{Name: names.Project(s.settings.Name).TaskQueue(taskQueue), Kind: enumspb.TASK_QUEUE_KIND_NORMAL},
	})
	silence := pollerSilence
	// Stages also wait for a worker that is merely busy, so their backlog shows nothing.
	if backlog := described.GetStats().GetApproximateBacklogAge().AsDuration(); backlog > staleBacklog && tasks == enumspb.TASK_QUEUE_TYPE_WORKFLOW {
		silence = min(silence, backlog)
	}
	return slices.ContainsFunc(described.GetPollers(), func(poller *taskqueuepb.PollerInfo) bool {
		return strings.HasPrefix(poller.GetIdentity(), upMark) && time.Since(poller.GetLastAccessTime().AsTime()) < silence
	}), err
}
