package contender

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Calls counts what a side's stages do, so that a round can be verified.
type Calls struct{ Executes, Undos atomic.Int64 }

// Expect reports a difference between the counts and the given ones, and starts counting afresh.
func (c *Calls) Expect(executes, undos int) error {
	if e, u := c.Executes.Swap(0), c.Undos.Swap(0); e != int64(executes) || u != int64(undos) {
		return fmt.Errorf("verify the round: %d executes and %d undos, want %d and %d", e, u, executes, undos)
	}
	return nil
}

// Load keeps the task's flows in flight, each a call of run, and checks that every stage ran once.
func Load(task Task, calls *Calls, run func() error) (Result, error) {
	times, errs := make([][]time.Duration, task.Flows), make([]error, task.Flows)
	var lanes sync.WaitGroup
	began := time.Now()
	for lane := range task.Flows {
		lanes.Go(func() {
			for more := true; more; more = errs[lane] == nil && time.Since(began) < task.Duration {
				start := time.Now()
				errs[lane] = run()
				times[lane] = append(times[lane], time.Since(start))
			}
		})
	}
	lanes.Wait()
	elapsed, all := time.Since(began), slices.Concat(times...)
	if err := errors.Join(errs...); err != nil {
		return Result{}, err
	}
	undos := 0
	if task.Work == Saga {
		undos = task.Size - 1
	}
	return Result{Count: len(all), Elapsed: elapsed, Median: Median(all)}, calls.Expect(len(all)*task.Size, len(all)*undos)
}

// Median returns the middle of the values, of which there must be one at least.
func Median[T ~int64 | ~float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
