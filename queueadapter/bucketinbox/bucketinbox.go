// Package bucketinbox takes the objects that senders put in a folder of an S3 bucket.
//
// A claim in the store gives each version of an object one id. The object is copied to
// the store, delivered, and only then deleted, so any process can finish what another began.
package bucketinbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store/bucketstore"
)

// The defaults of [Config].
const (
	DefaultPoll     = 2 * time.Second
	DefaultTakeover = 15 * time.Second
)

const (
	// largeObject is the size above which an object travels alone, beside the others.
	largeObject = 16 << 20
	largeLanes  = 2
	batchLength = 100
)

// Config describes a bucket inbox.
type Config struct {
	// URL is such as s3://drop?prefix=in/. See [bucketstore.OpenBucket].
	URL string
	// Poll is how often the bucket is listed.
	Poll time.Duration
	// Takeover is how long a process can be silent before another finishes its files.
	Takeover time.Duration
}

// Source is a bucket inbox. It implements [queueadapter.Source].
type Source struct {
	config   Config
	bucket   *bucketstore.Bucket
	watchers atomic.Int32
}

// New checks the settings and returns the source. The server need not be up.
func New(ctx context.Context, config Config) (*Source, error) {
	config.Poll = cmp.Or(config.Poll, DefaultPoll)
	config.Takeover = cmp.Or(config.Takeover, DefaultTakeover)
	if config.Poll < 0 || config.Takeover < 0 {
		return nil, errors.New("a bucket inbox's times must be positive")
	}
	bucket, err := bucketstore.OpenBucket(ctx, config.URL)
	if err != nil {
		return nil, err
	}
	return &Source{config: config, bucket: bucket}, nil
}

// Watch implements [queueadapter.Source].
func (s *Source) Watch(ctx context.Context, in queueadapter.Intake) error {
	s.watchers.Add(1)
	defer s.watchers.Add(-1)
	t := &taker{Source: s, in: in}
	var lanes sync.WaitGroup
	defer lanes.Wait()
	busyLanes := make(chan struct{}, largeLanes)
	var claimsListed time.Time
	for pause := time.Duration(0); queueadapter.Sleep(ctx, pause); pause = s.config.Poll {
		objects, err := s.list(ctx)
		in.Report(ctx, "read "+s.bucket.String(), err)
		// An idle inbox is spared a listing of the store at each poll.
		if err != nil || len(objects) == 0 && time.Since(claimsListed) < s.config.Takeover {
			continue
		}
		claimsListed = time.Now()
		jobs, err := t.jobs(ctx, objects)
		in.Report(ctx, "read the store", err)
		small, large := bySize(jobs)
		for _, job := range large {
			select {
			case busyLanes <- struct{}{}:
				lanes.Go(func() {
					t.takeAndReport(ctx, []*claim{job})
					<-busyLanes
				})
			default:
			}
		}
		for batch := range slices.Chunk(small, batchLength) {
			t.takeAndReport(ctx, batch)
		}
	}
	return nil
}

func bySize(jobs []*claim) (small, large []*claim) {
	for _, job := range jobs {
		if job.Object.Size > largeObject {
			large = append(large, job)
		} else {
			small = append(small, job)
		}
	}
	return small, large
}

// Scan implements [queueadapter.Source].
func (s *Source) Scan(ctx context.Context, in queueadapter.Intake) (taken []flow.Arrival, err error) {
	t := &taker{Source: s, in: in}
	objects, err := s.list(ctx)
	if err != nil || s.watchers.Load() > 0 {
		return nil, err
	}
	jobs, unreadable := t.jobs(ctx, objects)
	jobs, err = queueadapter.LeftOver(ctx, s.config.Poll+time.Second, jobs, func(earlier []*claim) ([]*claim, error) {
		objects, err := s.list(ctx)
		if err != nil {
			return nil, err
		}
		seen := map[string]bool{}
		for _, job := range earlier {
			seen[job.key] = true
		}
		jobs, unreadable = t.jobs(ctx, objects)
		return slices.DeleteFunc(jobs, func(job *claim) bool { return !seen[job.key] }), nil
	})
	failures := []error{err, unreadable}
	small, large := bySize(jobs)
	for _, batch := range slices.AppendSeq(slices.Collect(slices.Chunk(small, batchLength)), slices.Chunk(large, 1)) {
		taken = append(taken, queueadapter.Arrivals(t.take(ctx, batch))...)
		for _, job := range batch {
			failures = append(failures, job.err)
		}
	}
	return taken, errors.Join(failures...)
}
