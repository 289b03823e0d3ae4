package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store/internal/disk"
)

// shelfLength digits of an id name a folder that holds about nine hours of files.
const shelfLength = 4

func (d *Dir) folder(id string) string {
	return filepath.Join(d.files, id[:min(len(id), shelfLength)], id)
}

// Locate implements [Store].
func (d *Dir) Locate(id, name string) string { return filepath.Join(d.folder(id), name) }

// Write implements [Store].
func (d *Dir) Write(_ context.Context, id, name string, content io.Reader) error {
	if err := CheckFile(id, name); err != nil {
		return err
	}
	_, missing := os.Lstat(d.Locate(id, name))
	if err := d.publish(d.Locate(id, name), content, os.Rename); err != nil {
		return fmt.Errorf("store file %q: %w", name, err)
	}
	if info, err := os.Lstat(d.Locate(id, name)); err == nil && missing != nil {
		d.stamp(id, info)
	}
	return nil
}

// stamp gives a file's folder the mtime that the file had when it was first stored. While the
// two agree, Changed need not read the file. A stamp that is lost only costs that reading.
func (d *Dir) stamp(id string, file fs.FileInfo) {
	_ = os.Chtimes(d.folder(id), time.Time{}, file.ModTime())
}

// Open implements [Store].
func (d *Dir) Open(_ context.Context, id, name string) (io.ReadCloser, error) {
	if err := CheckFile(id, name); err != nil {
		return nil, err
	}
	return os.OpenFile(d.Locate(id, name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// Lend implements [Store].
func (d *Dir) Lend(ctx context.Context, id, name string) (string, func(), error) {
	return LendCopy(ctx, d, d.scratch, id, name)
}

// Changed implements [Store].
func (d *Dir) Changed(ctx context.Context, file flow.Arrival) (bool, error) {
	if err := CheckFile(file.ID, file.Name); err != nil {
		return false, err
	}
	if changed, err := OriginChanged(ctx, d, file); changed || err != nil {
		return changed, err
	}
	info, err := os.Lstat(d.Locate(file.ID, file.Name))
	if err != nil || info.Size() != file.Size {
		return err == nil, err
	}
	if folder, err := os.Lstat(d.folder(file.ID)); err == nil && folder.ModTime().Equal(info.ModTime()) {
		return false, nil
	}
	now, err := Measure(ctx, d, file)
	return now.Digest != file.Digest, err
}

// Files implements [Store].
func (d *Dir) Files(ctx context.Context) iter.Seq2[flow.Arrival, error] {
	return func(yield func(flow.Arrival, error) bool) {
		err := filepath.WalkDir(d.files, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return errors.Join(disk.IgnoreMissing(err), ctx.Err())
			}
			id := filepath.Base(filepath.Dir(path))
			added, err := IDTime(id)
			if err != nil {
				return nil
			}
			info, err := entry.Info()
			if err == nil && !yield(flow.Arrival{ID: id, Kind: flow.FileArrival, Name: entry.Name(), Size: info.Size(), Added: added}, nil) {
				return fs.SkipAll
			}
			return disk.IgnoreMissing(err)
		})
		if err != nil {
			yield(flow.Arrival{}, fmt.Errorf("list stored files: %w", err))
		}
	}
}

// Remove implements [Store].
func (d *Dir) Remove(ctx context.Context, id string) error {
	if _, err := IDTime(id); err != nil {
		return err
	}
	if err := ForgetOrigin(ctx, d, id); err != nil {
		return err
	}
	return os.RemoveAll(d.folder(id))
}
