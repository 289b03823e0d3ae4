package dirinbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
)

// The spool is a store inside the inbox. When the real store is out of a rename's reach, a rename
// into the spool decides who takes a file and under which id, and the file is copied from there.
const (
	spoolName = ".sluice-spool"
	// keepOriginal is how long after its last change an original is kept for a writer that may go on.
	keepOriginal   = 24 * time.Hour
	parallelCopies = 8
)

// openSpool returns nil if there is none and create is false.
func (t *taker) openSpool(create bool) (*store.Dir, error) {
	path := t.path(spoolName)
	if create {
		if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	info, err := os.Lstat(path)
	if !create && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// Senders can write to the inbox. Only the owner of a folder may set its mode,
	// which unlike a comparison of user ids also holds where a file server maps them.
	owned := int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
	if !info.IsDir() || !owned && (os.Geteuid() == 0 || os.Chmod(path, info.Mode()) != nil) {
		return nil, fmt.Errorf("open %s: it is not a folder of this user's", path)
	}
	return store.NewDir(path)
}

// forward copies a load from the spool to the store, delivers it, and removes the originals that are finished.
func (t *taker) forward(ctx context.Context, l load) (delivered []flow.Delivery, err error) {
	files := l.Files()
	keep, failures := make([]bool, len(files)), make([]error, len(files))
	finished := func(file *os.File) bool { return t.writers(file) == writerAbsent }
	var copies errgroup.Group
	copies.SetLimit(parallelCopies)
	for i, file := range files {
		copies.Go(func() error {
			files[i].Arrival, keep[i], failures[i] = store.Copy(ctx, t.in.Store, file.Arrival, l.spool.Locate(file.ID, file.Name), finished)
			return failures[i]
		})
	}
	if err = copies.Wait(); err != nil {
		err = fmt.Errorf("copy from %s, where the file is safe: %w", t.path(spoolName), err)
	}
	for i, file := range files {
		if failures[i] == nil {
			delivered = append(delivered, file)
		}
	}
	if err := t.in.Deliver(ctx, delivered); err != nil {
		return nil, err
	}
	for i, file := range files {
		if !keep[i] {
			err = errors.Join(err, l.spool.Remove(ctx, file.ID))
		}
	}
	return delivered, err
}

// tendSpool finishes the loads that failed or lost their process, then follows the originals that
// were kept. It returns, and next time takes, the state in which it last saw each of those.
func (t *taker) tendSpool(ctx context.Context, seen map[string]fs.FileInfo) (delivered []flow.Delivery, _ map[string]fs.FileInfo, all error) {
	spool, err := t.openSpool(false)
	if spool == nil {
		return nil, nil, err
	}
	for batch, err := range spool.Abandoned() {
		if err == nil {
			var files []flow.Delivery
			files, err = t.deliver(ctx, load{Batch: batch, spool: spool})
			delivered = append(delivered, files...)
		}
		all = errors.Join(all, err)
	}
	// Until its delivery is confirmed, an original may be the only copy. Those taken from now on are too new to drop.
	pending, err := spool.Pending()
	if err != nil {
		return delivered, seen, errors.Join(all, err)
	}
	kept := map[string]fs.FileInfo{}
	for file, err := range spool.Files(ctx) {
		if err == nil && !pending[file.ID] {
			kept[file.ID], err = t.follow(ctx, spool, file, seen[file.ID])
		}
		all = errors.Join(all, unlessGone(err))
	}
	return delivered, kept, all
}

// follow brings the store up to date with an original, and drops one that has long been quiet.
func (t *taker) follow(ctx context.Context, spool *store.Dir, file flow.Arrival, seen fs.FileInfo) (fs.FileInfo, error) {
	info, err := os.Lstat(spool.Locate(file.ID, file.Name))
	if err != nil {
		return nil, err
	}
	expired := time.Since(changeTime(info)) > t.keepOriginal && time.Since(file.Added) > t.keepOriginal
	if !expired && seen != nil && unchanged(info, seen) {
		return info, nil
	}
	if err := store.CatchUp(ctx, t.in.Store, file); err != nil {
		return nil, err
	}
	if !expired {
		return info, nil
	}
	if err := store.ForgetOrigin(ctx, t.in.Store, file.ID); err != nil {
		return nil, err
	}
	return nil, spool.Remove(ctx, file.ID)
}

// watchSpool tends the spool until ctx ends, less often while that fails or takes long.
func (t *taker) watchSpool(ctx context.Context) {
	var seen map[string]fs.FileInfo
	for pause := time.Duration(0); queueadapter.Sleep(ctx, pause); {
		var err error
		started := time.Now()
		_, seen, err = t.tendSpool(ctx, seen)
		// An inbox that can't be read is reported by the listing.
		if _, unreadable := os.Lstat(t.path(spoolName)); unreadable == nil {
			t.in.Report(ctx, "copy files to the store", err)
		}
		pause = min(time.Second+20*time.Since(started), time.Minute)
	}
}
