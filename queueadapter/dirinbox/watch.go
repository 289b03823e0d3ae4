package dirinbox

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceflow/sluice/queueadapter"
)

const (
	// busyPoll is how often the inbox is listed while a file is on its way to being ready.
	busyPoll = 100 * time.Millisecond
	// retryRefused is how long a file that could not be taken is left alone.
	retryRefused = time.Second
	// largeLanes is how many large files are read at once.
	largeLanes = 2

	taskMove  = "move files out of the inbox"
	taskStore = "store files"
)

// sighting is what a watcher knows of a file.
type sighting struct {
	candidate
	// since is when, by our own clock, it was first seen in this state.
	since time.Time
	// refusedAt is when it last could not be taken.
	refusedAt time.Time
}

type watcher struct {
	*taker
	known map[string]*sighting
	// loads go, in order, to a goroutine that delivers one while the next is being moved.
	loads      chan load
	largeLoads atomic.Int32
	helpers    sync.WaitGroup
}

// Watch implements queueadapter.Source.
func (s *Source) Watch(ctx context.Context, in queueadapter.Intake) error {
	if s.config.DiscardNotifications {
		<-ctx.Done()
		return nil
	}
	s.watchers.Add(1)
	defer s.watchers.Add(-1)
	w := &watcher{taker: &taker{Source: s, in: in}, loads: make(chan load)}
	defer w.helpers.Wait()
	defer close(w.loads)
	w.helpers.Go(func() { w.watchSpool(ctx) })
	w.helpers.Go(func() {
		for l := range w.loads {
			w.finish(ctx, l)
		}
	})
	bell := newBell(s.config.Dir)
	defer bell.close()
	for {
		bell.attach()
		started := time.Now()
		ready, unsettled := w.survey(ctx)
		// However often the bell rings, listing a crowded inbox gets a third of the time at most.
		notBefore := started.Add(3 * time.Since(started))
		poll := idlePoll
		if w.dispatch(ctx, ready) || unsettled {
			poll = busyPoll
		}
		select {
		case <-ctx.Done():
			return nil
		case <-bell.rung:
		case <-time.After(max(poll, time.Until(notBefore)*5)):
		}
		if rest := time.Until(notBefore); rest > time.Millisecond {
			queueadapter.Sleep(ctx, rest)
		}
	}
}

// survey lists the inbox, and returns the files that are ready and whether others soon may be.
func (w *watcher) survey(ctx context.Context) (ready []candidate, unsettled bool) {
	files, err := w.list()
	w.in.Report(ctx, "read "+w.config.Dir, err)
	before, now := w.known, time.Now()
	w.known = make(map[string]*sighting, len(files))
	for _, file := range files {
		seen := before[file.Name()]
		if seen == nil || !unchanged(seen.FileInfo, file.FileInfo) {
			seen = &sighting{since: now}
		}
		seen.candidate, w.known[file.Name()] = file, seen
		delete(before, file.Name())
		if now.Sub(seen.refusedAt) < retryRefused {
			continue
		}
		if now.Sub(seen.since) < file.quiet {
			unsettled = true
		} else if atRest, err := w.atRest(file.FileInfo); err != nil {
			w.refuse(ctx, file.Name(), err)
		} else if atRest {
			ready = append(ready, file)
		} else {
			unsettled = true
		}
	}
	for gone, seen := range before {
		if !seen.refusedAt.IsZero() {
			w.in.Forget(taskTake(gone))
		}
	}
	return ready, unsettled
}

func taskTake(name string) string { return fmt.Sprintf("take %q", name) }

func (w *watcher) refuse(ctx context.Context, name string, err error) {
	w.known[name].refusedAt = time.Now()
	w.in.Report(ctx, taskTake(name), err)
}

// dispatch takes the files, and reports whether large ones must wait for a lane.
func (w *watcher) dispatch(ctx context.Context, ready []candidate) (waiting bool) {
	var small []candidate
	for _, file := range ready {
		if file.Size() <= largeFile {
			small = append(small, file)
		} else if w.largeLoads.Load() == largeLanes {
			waiting = true
		} else if l, ok := w.tryTake(ctx, []candidate{file}); ok {
			w.largeLoads.Add(1)
			w.helpers.Go(func() {
				defer w.largeLoads.Add(-1)
				w.finish(ctx, l)
			})
		}
	}
	for _, group := range batches(small) {
		if l, ok := w.tryTake(ctx, group); ok {
			w.loads <- l
		}
	}
	return waiting
}

func (w *watcher) tryTake(ctx context.Context, files []candidate) (load, bool) {
	if ctx.Err() != nil {
		return load{}, false
	}
	l, err := w.take(files, func(name string, err error) { w.refuse(ctx, name, err) })
	w.in.Report(ctx, taskMove, err)
	return l, err == nil
}

func (w *watcher) finish(ctx context.Context, l load) {
	// What fails in the spool is tried again, and then reported, by watchSpool.
	if _, err := w.deliver(ctx, l); l.spool == nil {
		w.in.Report(ctx, taskStore, err)
	}
}
