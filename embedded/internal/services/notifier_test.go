package services

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/server/common/definition"
	"go.temporal.io/server/service/history/events"
)

func TestSlowWatcherGetsTheLatestChange(t *testing.T) {
	n := newNotifier()
	run := definition.NewWorkflowKey("namespace", "workflow", "run")
	id, changes, err := n.WatchHistoryEvent(run)
	require.NoError(t, err)

	n.NotifyNewHistoryEvent(&events.Notification{ID: run, NextEventID: 5})
	n.NotifyNewHistoryEvent(&events.Notification{ID: run, NextEventID: 9})
	n.NotifyNewHistoryEvent(&events.Notification{ID: definition.NewWorkflowKey("namespace", "other", "run"), NextEventID: 20})
	require.EqualValues(t, 9, (<-changes).NextEventID)

	require.NoError(t, n.UnwatchHistoryEvent(run, id))
	require.Empty(t, n.(*notifier).watchers)
}
