package side

import (
	"context"
	"fmt"
	"time"

	"github.com/sluiceflow/sluice/bench/contender"
)

const (
	pollEvery    = 500 * time.Millisecond
	pickupStages = 10
)

// intake times files from the first rename until queued returns.
func intake(drop contender.Drop, count int, queued func() error) (contender.Result, error) {
	names, err := drop.Write("rows", count)
	if err != nil {
		return contender.Result{}, err
	}
	began := time.Now()
	if err = drop.Send(names...); err == nil {
		err = queued()
	}
	return contender.Result{Count: count, Elapsed: time.Since(began)}, err
}

// start is the moment at which a run's first stage began.
type start struct {
	run string
	at  time.Time
}

// pickup times files from their rename until the first stage begins, each once the run before has ended.
// The renames are spread evenly over a poller's period, which began at origin.
func pickup(
	ctx context.Context, drop contender.Drop, count int, origin time.Time, starts <-chan start, finish func(run string) error,
) (contender.Result, error) {
	names, err := drop.Write("rows", count)
	if err != nil {
		return contender.Result{}, err
	}
	var times []time.Duration
	for i, name := range names {
		phase := pollEvery * time.Duration(2*i+1) / time.Duration(2*count)
		time.Sleep((pollEvery + phase - time.Since(origin)%pollEvery) % pollEvery)
		renamed := time.Now()
		if err := drop.Send(name); err != nil {
			return contender.Result{}, err
		}
		select {
		case first := <-starts:
			times = append(times, first.at.Sub(renamed))
			if err := finish(first.run); err != nil {
				return contender.Result{}, err
			}
		case <-ctx.Done():
			return contender.Result{}, fmt.Errorf("wait for the run of %s: %w", name, context.Cause(ctx))
		}
	}
	return contender.Result{Count: count, Median: contender.Median(times)}, nil
}
