package worker

import (
	"cmp"
	"time"

	"github.com/sluiceflow/sluice/activities/stagelog"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/queueadapter"
)

const (
	reloadEvery = 500 * time.Millisecond
	pruneEvery  = 6 * time.Hour
)

// startDuties starts what a worker does by the clock.
func (w *Worker) startDuties() {
	if w.config.Reload {
		w.every(func() time.Duration {
			w.reload()
			return reloadEvery
		})
	}
	if !w.serves(names.DefaultTaskQueue) {
		return
	}
	w.every(w.sweepDuty())
	if w.config.Store != nil && !w.config.NoSchedules {
		w.every(w.pruneLogs)
	}
}

// every calls duty now, and again after each pause that it asks for.
func (w *Worker) every(duty func() (pause time.Duration)) {
	w.loops.Go(func() {
		for queueadapter.Sleep(w.duties, duty()) {
			continue
		}
	})
}

func (w *Worker) sweepDuty() func() time.Duration {
	trouble := ""
	return func() time.Duration {
		period := cmp.Or(w.config.SweepEvery, w.current.Load().file.SweepEvery, DefaultSweepEvery)
		if period < 0 {
			return time.Second // a reload may turn it on
		}
		repairs, err := w.sweeper.Sweep(w.duties)
		for _, repair := range repairs {
			w.config.Logger.Info("sweep: "+repair.Action, "rule", repair.Rule, "run", repair.Run, "stage", repair.Stage)
		}
		if err == nil {
			trouble = ""
		} else if w.duties.Err() == nil && err.Error() != trouble {
			trouble = err.Error()
			w.config.Logger.Warn("the sweep could not look at everything, and will try again", "cause", err)
		}
		return period
	}
}

func (w *Worker) pruneLogs() time.Duration {
	retention := cmp.Or(w.current.Load().file.Retention, DefaultLogRetention)
	if err := stagelog.Prune(w.duties, w.config.Store, time.Now().Add(-retention)); err != nil && w.duties.Err() == nil {
		w.config.Logger.Warn("old logs could not be deleted", "cause", err)
	}
	return pruneEvery
}
