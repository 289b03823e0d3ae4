package dirinbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
)

// headStart is how long a watcher in another process gets to take a file that is ready.
const headStart = idlePoll + 500*time.Millisecond

// Scan implements queueadapter.Source.
func (s *Source) Scan(ctx context.Context, in queueadapter.Intake) ([]flow.Arrival, error) {
	files, err := s.list()
	// A watcher lists the inbox by itself, and so misses nothing.
	if err != nil || s.watchers.Load() > 0 {
		return nil, err
	}
	t := &taker{Source: s, in: in}
	taken, _, err := t.tendSpool(ctx, nil)
	failures := []error{err}
	refused := func(name string, err error) { failures = append(failures, fmt.Errorf("%s: %w", taskTake(name), err)) }
	if files, err = s.leftOver(ctx, files, refused); err != nil {
		return queueadapter.Arrivals(taken), err
	}
	// Large files go last, so that they hold up no others.
	slices.SortStableFunc(files, func(a, b candidate) int { return cmp.Compare(max(a.Size(), largeFile), max(b.Size(), largeFile)) })
	small := len(slices.DeleteFunc(slices.Clone(files), func(file candidate) bool { return file.Size() > largeFile }))
	for _, group := range slices.AppendSeq(batches(files[:small]), slices.Chunk(files[small:], 1)) {
		l, err := t.take(group, refused)
		if err == nil {
			var delivered []flow.Delivery
			delivered, err = t.deliver(ctx, l)
			taken = append(taken, delivered...)
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	return queueadapter.Arrivals(taken), errors.Join(failures...)
}

// leftOver waits until the files are ready and no watcher is working through them, and returns those still there.
func (s *Source) leftOver(ctx context.Context, files []candidate, refused func(string, error)) ([]candidate, error) {
	gone := func(file candidate) bool {
		atRest, err := s.atRest(file.FileInfo)
		if err != nil {
			refused(file.Name(), err)
		}
		return !atRest
	}
	files = slices.DeleteFunc(files, gone)
	var quiet time.Duration
	for _, file := range files {
		quiet = max(quiet, file.quiet)
	}
	queueadapter.Sleep(ctx, quiet)
	return queueadapter.LeftOver(ctx, headStart, files, func(files []candidate) ([]candidate, error) {
		return slices.DeleteFunc(files, gone), nil
	})
}
