package activities

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluiceflow/sluice/store"
)

// fileCopy is a stored file's bytes, alone in a local folder.
type fileCopy struct {
	key, path string
	release   func()
	// fresh is the copy as it was made.
	fresh unix.Stat_t

	// The shelf's lock guards the rest.
	users int
	// private is true if the present user has the copy to itself, and shared once a second one has joined.
	private, shared bool
	returned        time.Time
}

func newCopy(ctx context.Context, files store.Store, key, id, name string) (made *fileCopy, err error) {
	made = &fileCopy{key: key}
	if made.path, made.release, err = files.Lend(ctx, id, name); err != nil {
		return nil, err
	}
	// With a time in the past, even a write within the clock's tick shows.
	past := time.Now().Add(-2 * time.Second)
	if err = os.Chtimes(made.path, past, past); err == nil {
		err = unix.Lstat(made.path, &made.fresh)
	}
	if err != nil {
		made.release()
		return nil, err
	}
	return made, nil
}

// isIntact reports whether the copy is still at its path, with the same bytes.
func (c *fileCopy) isIntact() bool {
	var now unix.Stat_t
	return unix.Lstat(c.path, &now) == nil && now.Ino == c.fresh.Ino && now.Size == c.fresh.Size && now.Mtim == c.fresh.Mtim
}

// tidy removes what stages have left beside the copy, and reports whether it is as good as new.
func (c *fileCopy) tidy() bool {
	folder := filepath.Dir(c.path)
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Name() != filepath.Base(c.path) && os.RemoveAll(filepath.Join(folder, entry.Name())) != nil {
			return false
		}
	}
	// The change time also tells of a write that kept the mtime. Through a link, the next stage would write to a file of the user's.
	var now unix.Stat_t
	return err == nil && c.isIntact() && unix.Lstat(c.path, &now) == nil && now.Ctim == c.fresh.Ctim && now.Mode == c.fresh.Mode && now.Nlink == 1
}
