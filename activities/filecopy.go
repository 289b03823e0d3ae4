package activities

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sluiceflow/sluice/store"
)

// maxPrivateCopy is the size above which the stages of a run that execute at once share one copy.
const maxPrivateCopy = 64 << 20

// fileCopy is a stored file's bytes at a local path.
type fileCopy struct {
	key, path string
	release   func()
	// fresh is the copy as it was made.
	fresh    fs.FileInfo
	users    int
	returned time.Time
}

// loan is a path that one attempt has to itself: that of a copy, or a link to it.
type loan struct {
	path string
	of   *fileCopy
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

func (c *fileCopy) isSmall() bool { return c.fresh.Size() <= maxPrivateCopy }

// isFreshAt reports whether path leads to the copy, and no stage has altered it.
func (c *fileCopy) isFreshAt(path string) bool {
	now, err := os.Lstat(path)
	return err == nil && os.SameFile(c.fresh, now) && c.fresh.Size() == now.Size() && c.fresh.Mode() == now.Mode() && c.fresh.ModTime().Equal(now.ModTime())
}

// lend returns nil if the copy is in use and cannot be shared.
func (c *fileCopy) lend() *loan {
	lent := &loan{c.path, c}
	if c.users > 0 && (c.isSmall() || !lent.link()) {
		return nil
	}
	c.users++
	return lent
}

func (l *loan) link() bool {
	folder, err := os.MkdirTemp(filepath.Dir(l.of.path), ".")
	if err != nil {
		return false
	}
	l.path = filepath.Join(folder, filepath.Base(l.of.path))
	linked := os.Link(l.of.path, l.path) == nil && l.of.isFreshAt(l.path)
	if !linked {
		l.unlink()
	}
	return linked
}

func (l *loan) unlink() {
	if l.path != l.of.path {
		_ = os.RemoveAll(filepath.Dir(l.path)) // what is left goes with the copy
	}
}
