package activities

import (
	"context"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/sluiceflow/sluice/store"
)

const shelfLife = 5 * time.Second

// shelf keeps, for a moment, the copies of files that stages have left untouched. Every
// command is given all of its run's files, so without it a run's cost would be its files times its stages.
type shelf struct {
	mu    sync.Mutex
	idle  map[string][]*loan
	timer *time.Timer
}

// loan is a local path that one attempt has to itself.
type loan struct {
	key, path string
	release   func()
	// fresh is the file as it was lent. It is nil if a change could not be told.
	fresh    fs.FileInfo
	returned time.Time
}

// borrow shares a copy only within one round of one run: a file that was requeued may have grown since.
func (s *shelf) borrow(ctx context.Context, files store.Store, round, id, name string) (*loan, error) {
	key := round + "/" + id
	if kept := s.take(key); kept != nil {
		return kept, nil
	}
	path, release, err := files.Lend(ctx, id, name)
	if err != nil {
		return nil, err
	}
	lent := &loan{key: key, path: path, release: release}
	// With a time in the past, even a write within the clock's tick shows.
	if info, err := os.Lstat(path); err == nil && info.Size() <= store.MaxLoanCopy {
		if past := info.ModTime().Add(-2 * time.Second); os.Chtimes(path, past, past) == nil {
			lent.fresh, _ = os.Lstat(path)
		}
	}
	return lent, nil
}

func (s *shelf) take(key string) *loan {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.idle[key]
	if len(kept) == 0 {
		return nil
	}
	s.idle[key] = kept[:len(kept)-1]
	return kept[len(kept)-1]
}

func (s *shelf) giveBack(lent *loan) {
	now, err := os.Lstat(lent.path)
	if err != nil || lent.fresh == nil || !unchanged(lent.fresh, now) {
		lent.release()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle == nil {
		s.idle = map[string][]*loan{}
	}
	lent.returned, s.idle[lent.key] = time.Now(), append(s.idle[lent.key], lent)
	if s.timer == nil {
		s.timer = time.AfterFunc(shelfLife, func() { s.clear(shelfLife) })
	}
}

func unchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.Size() == now.Size() && before.Mode() == now.Mode() && before.ModTime().Equal(now.ModTime())
}

// clear releases the loans that have been idle for at least the given time.
func (s *shelf) clear(idleFor time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, kept := range s.idle {
		for len(kept) > 0 && time.Since(kept[0].returned) >= idleFor {
			kept[0].release()
			kept = kept[1:]
		}
		if s.idle[key] = kept; len(kept) == 0 {
			delete(s.idle, key)
		}
	}
	if len(s.idle) > 0 {
		s.timer.Reset(shelfLife)
	} else if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// Close releases what is kept for stages to come.
func (s *Stages) Close() { s.shelf.clear(0) }
