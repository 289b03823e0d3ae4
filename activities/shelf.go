package activities

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluiceflow/sluice/store"
)

const (
	shelfLife = 5 * time.Second
	// maxPrivateBytes bounds the copies of one file that the stages of one run have to themselves at once, beyond the first.
	maxPrivateBytes = 1 << 30
)

// shelf keeps, for a moment, the copies of files that stages have left untouched. Every
// command is given all of its run's files, so without it a run's cost would be its files times its stages.
type shelf struct {
	// privateBytes replaces maxPrivateBytes in tests.
	privateBytes int64

	mu    sync.Mutex
	files map[string]*shelved
	timer *time.Timer
}

// shelved is the copies of one file for one round of one run: a file that was requeued may have grown since.
type shelved struct {
	// turn is held while a copy is chosen or made, so that stages which begin together can share the first.
	turn    chan struct{}
	copies  []*fileCopy
	waiting int
}

// borrow returns a copy. If private is true, it is the caller's alone as far as there is room.
func (s *shelf) borrow(ctx context.Context, files store.Store, round, id, name string, private bool) (*fileCopy, error) {
	key := round + "/" + id
	file := s.join(key)
	defer s.leave(key, file)
	select {
	case file.turn <- struct{}{}:
		defer func() { <-file.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	kept, private := s.choose(file, private)
	if kept != nil {
		return kept, nil
	}
	made, err := newCopy(ctx, files, key, id, name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	made.users, made.private, file.copies = 1, private, append(file.copies, made)
	return made, nil
}

func (s *shelf) join(key string) *shelved {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil {
		s.files = map[string]*shelved{}
	}
	if s.files[key] == nil {
		s.files[key] = &shelved{turn: make(chan struct{}, 1)}
	}
	s.files[key].waiting++
	return s.files[key]
}

func (s *shelf) leave(key string, file *shelved) {
	s.mu.Lock()
	defer s.mu.Unlock()
	file.waiting--
	s.forget(key, nil)
}

// choose takes a copy that is there. Without one, it says whether the new one can be private.
func (s *shelf) choose(file *shelved, private bool) (*fileCopy, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	room := cmp.Or(s.privateBytes, maxPrivateBytes)
	for _, kept := range file.copies {
		if kept.private {
			room -= kept.fresh.Size
		}
	}
	private = private && room >= 0
	for _, kept := range file.copies {
		if kept.users == 0 || !private && !kept.private && kept.isIntact() {
			kept.users++
			kept.private, kept.shared = private, kept.users > 1 || kept.shared
			return kept, private
		}
	}
	return nil, private
}

// isSpoiled reports whether a copy was altered or moved while several stages had it.
func (s *shelf) isSpoiled(kept *fileCopy) bool {
	s.mu.Lock()
	shared := kept.shared
	s.mu.Unlock()
	return shared && !kept.isIntact()
}

func (s *shelf) giveBack(kept *fileCopy) {
	s.mu.Lock()
	kept.users--
	last := kept.users == 0
	if last {
		kept.users, kept.private = 1, true // nobody gets it while it is being tidied
	}
	s.mu.Unlock()
	if !last {
		return
	}
	reusable := kept.tidy()
	if !reusable {
		kept.release()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	kept.users, kept.private, kept.shared, kept.returned = 0, false, false, time.Now()
	if !reusable {
		s.forget(kept.key, kept)
	} else if s.timer == nil {
		s.timer = time.AfterFunc(shelfLife, func() { s.clear(shelfLife) })
	}
}

// forget drops a copy, if one is given, and the file once nothing is left of it.
func (s *shelf) forget(key string, gone *fileCopy) {
	file := s.files[key]
	file.copies = slices.DeleteFunc(file.copies, func(kept *fileCopy) bool { return kept == gone })
	if len(file.copies)+file.waiting == 0 {
		delete(s.files, key)
	}
}

// clear releases the copies that have been idle for at least the given time.
func (s *shelf) clear(idleFor time.Duration) {
	var stale []*fileCopy
	s.mu.Lock()
	for _, file := range s.files {
		for _, kept := range file.copies {
			if kept.users == 0 && time.Since(kept.returned) >= idleFor {
				stale = append(stale, kept)
			}
		}
	}
	for _, kept := range stale {
		s.forget(kept.key, kept)
	}
	if s.timer != nil && len(s.files) > 0 {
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
