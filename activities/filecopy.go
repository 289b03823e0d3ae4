package activities

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sluiceflow/sluice/store"
)

// fileCopy is a stored file's bytes, alone in a local folder.
type fileCopy struct {
	key, path string
	release   func()
	// fresh is the copy as it was made.
	fresh fs.FileInfo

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
		made.fresh, err = os.Lstat(made.path)
	}
	if err != nil {
		made.release()
		return nil, err
	}
	return made, nil
}

// inspect reports whether the copy is still at its path, and whether what is there has been altered.
func (c *fileCopy) inspect() (present, altered bool) {
	now, err := os.Lstat(c.path)
	if err != nil {
		return false, false
	}
	return true, !os.SameFile(c.fresh, now) || c.fresh.Size() != now.Size() || c.fresh.Mode() != now.Mode() || !c.fresh.ModTime().Equal(now.ModTime())
}

func (c *fileCopy) isIntact() bool {
	present, altered := c.inspect()
	return present && !altered
}

// tidy removes what stages have left beside the copy, and reports whether it is as good as new.
func (c *fileCopy) tidy() bool {
	folder := filepath.Dir(c.path)
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Name() != c.fresh.Name() && os.RemoveAll(filepath.Join(folder, entry.Name())) != nil {
			return false
		}
	}
	return err == nil && c.isIntact()
}
