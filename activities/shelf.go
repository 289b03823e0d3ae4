package activities

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluiceflow/sluice/store"
)

const shelfLife = 5 * time.Second

// shelf keeps, for a moment, the copies of files that stages have left untouched. Every
// command is given all of its run's files, so without it a run's cost would be its files times its stages.
type shelf struct {
	mu     sync.Mutex
	copies map[string][]*fileCopy
	// fetching holds, for a file whose size is not known to be small, a channel that is closed when its copy is made.
	fetching map[string]chan struct{}
	timer    *time.Timer
}

// borrow shares a copy only within one round of one run: a file that was requeued may have grown since.
func (s *shelf) borrow(ctx context.Context, files store.Store, round, id, name string) (*loan, error) {
	key := round + "/" + id
	lent, fetched, err := s.find(ctx, key)
	if lent != nil || err != nil {
		return lent, err
	}
	defer fetched()
	made, err := newCopy(ctx, files, key, id, name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copies[key] = append(s.copies[key], made)
	return made.lend(), nil
}

// find lends a copy that is there or on its way. Without one, the caller makes it and then calls fetched.
func (s *shelf) find(ctx context.Context, key string) (lent *loan, fetched func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies == nil {
		s.copies, s.fetching = map[string][]*fileCopy{}, map[string]chan struct{}{}
	}
	for s.fetching[key] != nil && ctx.Err() == nil {
		done := s.fetching[key]
		s.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	for _, kept := range s.copies[key] {
		if lent := kept.lend(); lent != nil {
			return lent, nil, nil
		}
	}
	if slices.ContainsFunc(s.copies[key], (*fileCopy).isSmall) {
		return nil, func() {}, nil
	}
	s.fetching[key] = make(chan struct{})
	return nil, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		close(s.fetching[key])
		delete(s.fetching, key)
	}, nil
}

func (s *shelf) giveBack(lent *loan) {
	kept := lent.of
	lent.unlink()
	s.mu.Lock()
	kept.users, kept.returned = kept.users-1, time.Now()
	spoiled := kept.users == 0 && !kept.isFreshAt(kept.path)
	if spoiled {
		s.forget(kept)
	} else if s.timer == nil {
		s.timer = time.AfterFunc(shelfLife, func() { s.clear(shelfLife) })
	}
	s.mu.Unlock()
	if spoiled {
		kept.release()
	}
}

func (s *shelf) forget(gone *fileCopy) {
	if s.copies[gone.key] = slices.DeleteFunc(s.copies[gone.key], func(kept *fileCopy) bool { return kept == gone }); len(s.copies[gone.key]) == 0 {
		delete(s.copies, gone.key)
	}
}

// clear releases the copies that have been idle for at least the given time.
func (s *shelf) clear(idleFor time.Duration) {
	var stale []*fileCopy
	s.mu.Lock()
	for _, copies := range s.copies {
		for _, kept := range copies {
			if kept.users == 0 && time.Since(kept.returned) >= idleFor {
				stale = append(stale, kept)
			}
		}
	}
	for _, kept := range stale {
		s.forget(kept)
	}
	if s.timer != nil && len(s.copies) > 0 {
		s.timer.Reset(shelfLife)
	} else if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	s.mu.Unlock()
	for _, kept := range stale {
		kept.release()
	}
}

// Close releases what is kept for stages to come.
func (s *Stages) Close() { s.shelf.clear(0) }
