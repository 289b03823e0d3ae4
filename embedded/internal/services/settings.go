package services

import (
	"time"

	dc "go.temporal.io/server/common/dynamicconfig"
)

// differences lists what differs from a stock server. None of it raises a limit on a workflow.
func differences() map[dc.Key]any {
	return map[dc.Key]any{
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
		dc.VisibilityProcessorMaxPollRPS.Key():  50,
		dc.TimerProcessorMaxPollRPS.Key():       100,
		dc.TimerProcessorMaxTimeShift.Key():     10 * time.Millisecond,
		dc.WorkflowIdReuseMinimalInterval.Key(): time.Duration(0),

		// Pools sized for a large host.
		dc.TransferProcessorSchedulerWorkerCount.Key():               32,
		dc.TimerProcessorSchedulerWorkerCount.Key():                  16,
		dc.VisibilityProcessorSchedulerWorkerCount.Key():             16,
		dc.MemoryTimerProcessorSchedulerWorkerCount.Key():            4,
		dc.ReplicationProcessorSchedulerWorkerCount.Key():            1,
		dc.ReplicationLowPriorityProcessorSchedulerWorkerCount.Key(): 1,

		// The stock cache would hold 128,000 runs, over a gigabyte, and never let go of them.
		dc.HistoryCacheHostLevelMaxSize.Key(): 8192,
		dc.HistoryCacheTTL.Key():              2 * time.Minute,
		dc.HistoryCacheBackgroundEvict.Key():  dc.CacheBackgroundEvictSettings{Enabled: true, LoopInterval: 30 * time.Second, MaxEntryPerCall: 1024},

		// This walks every payload of every event, to count those kept outside Temporal.
		dc.ExternalPayloadsEnabled.Key(): false,

		// History closes children itself, without a system workflow.
		dc.EnableParentClosePolicyWorker.Key(): false,
	}
}

// settings is the server's dynamic configuration.
type settings struct {
	start  time.Time
	values map[dc.Key][]dc.ConstrainedValue // made once: Temporal caches conversions by address
}

func newSettings() settings {
	s := settings{start: time.Now(), values: map[dc.Key][]dc.ConstrainedValue{}}
	for key, value := range differences() {
		s.values[key] = []dc.ConstrainedValue{{Value: value}}
	}
	return s
}

func (s settings) GetValue(key dc.Key) []dc.ConstrainedValue {
	switch key {
	case dc.TransferProcessorUpdateAckInterval.Key(), dc.TimerProcessorUpdateAckInterval.Key(), dc.VisibilityProcessorUpdateAckInterval.Key():
		// Tasks that are done stay on disk until this interval ends, and the next host goes through
		// them again. At the stock 30 seconds, each short command would inherit all earlier ones'.
		return []dc.ConstrainedValue{{Value: min(10*time.Millisecond+time.Since(s.start)/4, time.Second)}}
	}
	return s.values[key]
}
