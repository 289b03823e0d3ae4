package services

import (
	"time"

	dc "go.temporal.io/server/common/dynamicconfig"
)

// settings are the differences from a stock server. None of them raises a limit on a workflow.
func settings() dc.StaticClient {
	return dc.StaticClient{
		dc.EnableServerVersionCheck.Key(): false,
		// As on Temporal's other SQL stores.
		dc.VisibilityAllowList.Key(): false,
		// A task that fails for an hour, as on a full disk, must not be set aside for an operator.
		dc.HistoryTaskDLQEnabled.Key(): false,

		// One host gains nothing from partitions, and a task would wait in one that nobody polls.
		dc.MatchingNumTaskqueueReadPartitions.Key():  1,
		dc.MatchingNumTaskqueueWritePartitions.Key(): 1,
		// Writes must be in flight together to share a sync.
		dc.ShardIOConcurrency.Key(): 64,

		// Delays that spare a shared database.
		dc.TransferProcessorMaxPollRPS.Key():    10000,
		dc.TimerProcessorMaxPollRPS.Key():       100,
		dc.TimerProcessorMaxTimeShift.Key():     10 * time.Millisecond,
		dc.WorkflowIdReuseMinimalInterval.Key(): time.Duration(0),

		// History closes children itself, without a system workflow.
		dc.EnableParentClosePolicyWorker.Key(): false,
	}
}
