package services

import (
	"strconv"
	"sync"

	"go.temporal.io/server/common/definition"
	"go.temporal.io/server/service/history/events"
)

// notifier wakes those who wait for a run's next events. When two changes come before a waiter
// has looked, Temporal's own notifier keeps the first and drops the second. If that was the end
// of the run, its result is 20 seconds late. This one keeps the latest.
type notifier struct {
	mu       sync.Mutex
	watchers map[definition.WorkflowKey]map[string]chan *events.Notification
	lastID   int
}

func newNotifier() events.Notifier {
	return &notifier{watchers: map[definition.WorkflowKey]map[string]chan *events.Notification{}}
}

func (*notifier) Start() {}
func (*notifier) Stop()  {}

func (n *notifier) NotifyNewHistoryEvent(event *events.Notification) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, latest := range n.watchers[event.ID] {
		select {
		case <-latest:
		default:
		}
		latest <- event
	}
}

func (n *notifier) WatchHistoryEvent(run definition.WorkflowKey) (string, chan *events.Notification, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.watchers[run] == nil {
		n.watchers[run] = map[string]chan *events.Notification{}
	}
	n.lastID++
	id, latest := strconv.Itoa(n.lastID), make(chan *events.Notification, 1)
	n.watchers[run][id] = latest
	return id, latest, nil
}

func (n *notifier) UnwatchHistoryEvent(run definition.WorkflowKey, id string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.watchers[run], id)
	if len(n.watchers[run]) == 0 {
		delete(n.watchers, run)
	}
	return nil
}
