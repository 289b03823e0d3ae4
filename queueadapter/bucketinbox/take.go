package bucketinbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
)

const (
	parallelRequests = 8
	// releaseTimeout bounds the handing back of claims, which goes on during a shutdown.
	releaseTimeout = 2 * time.Second
	// maxDoublings bounds the pause after failures at 64 polls.
	maxDoublings = 6
)

// taker takes objects for one call of Watch or Scan.
type taker struct {
	*Source
	in queueadapter.Intake
}

// step does one thing for each claim that has not failed, side by side.
func step(jobs []*claim, do func(*claim) error) {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for _, job := range jobs {
		if job.err == nil {
			group.Go(func() error {
				job.err = do(job)
				return nil
			})
		}
	}
	_ = group.Wait()
}

// take returns what it delivered. A job that failed has its err set.
func (t *taker) take(ctx context.Context, jobs []*claim) (delivered []flow.Delivery) {
	held := t.acquire(ctx, jobs)
	stopRenewing := t.renew(ctx, held)
	step(held, func(job *claim) error { return t.fetch(ctx, job) })
	for _, job := range held {
		if job.err == nil && !job.Delivered {
			delivered = append(delivered, job.File)
		}
	}
	err := t.in.Deliver(ctx, delivered)
	if err != nil {
		delivered = nil
	}
	step(held, func(job *claim) error {
		if err != nil {
			return err
		}
		job.Delivered = true
		return t.delete(ctx, job.Object)
	})
	stopRenewing()
	t.release(ctx, held)
	for _, job := range jobs {
		if job.err != nil {
			job.err = fmt.Errorf("take %q from %s: %w", job.Object.Name, t.bucket, job.err)
		}
	}
	return delivered
}

// acquire returns the jobs that this process now holds.
func (t *taker) acquire(ctx context.Context, jobs []*claim) (held []*claim) {
	now := time.Now()
	for i, job := range jobs {
		if !job.resumed {
			job.File = t.in.NewFile(job.Object.Name, now.Add(time.Duration(i)*time.Microsecond))
		}
	}
	step(jobs, func(job *claim) error {
		if job.resumed {
			return job.save(ctx, t.in.Store.Put, t.config.Takeover)
		}
		return job.save(ctx, t.in.Store.PutNew, t.config.Takeover)
	})
	for _, job := range jobs {
		if job.err == nil {
			held = append(held, job)
		} else if errors.Is(job.err, fs.ErrExist) {
			job.err = nil
		}
	}
	return held
}

// renew keeps the claims from running out until stop is called.
func (t *taker) renew(ctx context.Context, held []*claim) (stop func()) {
	copies := make([]claim, len(held))
	for i, job := range held {
		copies[i] = *job
	}
	// A write under way is let finish, or it could land after the claim is deleted.
	running, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for queueadapter.Sleep(running, t.config.Takeover/3) {
			for i := 0; i < len(copies) && running.Err() == nil; i++ {
				_ = copies[i].save(ctx, t.in.Store.Put, t.config.Takeover) // At worst another process helps.
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// fetch gets the object's bytes into the store, unless an earlier holder of the claim did.
func (t *taker) fetch(ctx context.Context, job *claim) (err error) {
	if job.Delivered {
		return nil
	}
	if job.resumed {
		if job.File.Arrival, err = store.Measure(ctx, t.in.Store, job.File.Arrival); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	content, err := t.read(ctx, job.Object)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	job.File.Arrival, err = store.Add(ctx, t.in.Store, job.File.Arrival, content)
	return err
}

// release deletes the claims that are finished, and hands the others back for another try.
func (t *taker) release(ctx context.Context, held []*claim) {
	var failed []*claim
	for _, job := range held {
		if errors.Is(job.err, errGone) {
			job.err = nil
		} else if job.err != nil {
			retry := *job
			retry.err = nil
			failed = append(failed, &retry)
		}
	}
	step(held, func(job *claim) error { return t.in.Store.Delete(ctx, job.key) })
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	// A claim that can't be handed back runs out by itself.
	step(failed, func(job *claim) error {
		var pause time.Duration
		if ctx.Err() == nil {
			pause = t.config.Poll << min(job.Failures, maxDoublings)
			job.Failures++
		}
		return job.save(lasting, t.in.Store.Put, pause)
	})
}

func (t *taker) takeAndReport(ctx context.Context, jobs []*claim) {
	t.take(ctx, jobs)
	for _, job := range jobs {
		t.in.Report(ctx, fmt.Sprintf("take %q", job.Object.Name), job.err)
	}
}
