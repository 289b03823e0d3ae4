package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sluiceflow/sluice/store/internal/disk"
)

// Dir is a store in a folder. Several hosts can share it if its file system has working locks.
type Dir struct {
	objects, files, journals, scratch string
}

// OpenDir opens the store in a folder, which it makes if need be. The result is a [*Dir].
func OpenDir(path string) (Store, error) {
	d, err := NewDir(path)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// NewDir is [OpenDir] for callers that move files in.
func NewDir(path string) (*Dir, error) {
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("open store %s: %w", path, err)
	}
	d := &Dir{
		objects:  filepath.Join(root, "objects"),
		files:    filepath.Join(root, "files"),
		journals: filepath.Join(root, "journals"),
		scratch:  filepath.Join(root, "scratch"),
	}
	for _, dir := range []string{d.objects, d.files, d.journals, d.scratch} {
		if err := disk.MakeDirs(dir); err != nil {
			return nil, fmt.Errorf("open store %s: %w", path, err)
		}
	}
	disk.Clean(d.scratch)
	return d, nil
}

// Put implements [Store].
func (d *Dir) Put(_ context.Context, key string, data []byte) error {
	return d.put(key, data, os.Rename)
}

// PutNew implements [Store].
func (d *Dir) PutNew(_ context.Context, key string, data []byte) error {
	return d.put(key, data, os.Link)
}

func (d *Dir) put(key string, data []byte, place func(from, to string) error) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	if err := d.publish(filepath.Join(d.objects, key), bytes.NewReader(data), place); err != nil {
		return fmt.Errorf("store %q: %w", key, err)
	}
	return nil
}

// publish writes aside first, so that target never holds a part of the content.
func (d *Dir) publish(target string, content io.Reader, place func(from, to string) error) error {
	dir, release, err := disk.Scratch(d.scratch)
	if err != nil {
		return err
	}
	defer release()
	draft := filepath.Join(dir, "draft")
	if err := disk.Create(draft, content); err != nil {
		return err
	}
	if err := errors.Join(disk.Sync(draft), disk.MakeDirs(filepath.Dir(target))); err != nil {
		return err
	}
	if err := place(draft, target); err != nil {
		return err
	}
	return disk.Sync(filepath.Dir(target))
}

// Get implements [Store].
func (d *Dir) Get(_ context.Context, key string) ([]byte, error) {
	if err := CheckKey(key); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(d.objects, key))
	if noObject(err) {
		return nil, fmt.Errorf("read %q from store %s: %w", key, filepath.Dir(d.objects), fs.ErrNotExist)
	}
	return data, err
}

func noObject(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR)
}

// List implements [Store].
func (d *Dir) List(_ context.Context, prefix string) (keys []string, err error) {
	start := path.Dir(prefix)
	if !fs.ValidPath(start) {
		return nil, nil
	}
	err = fs.WalkDir(os.DirFS(d.objects), start, func(key string, entry fs.DirEntry, err error) error {
		switch matches := strings.HasPrefix(key, prefix); {
		case noObject(err):
		case err != nil:
			return fmt.Errorf("list %s: %w", d.objects, err)
		case entry.IsDir() && key != start && !matches:
			return fs.SkipDir
		case !entry.IsDir() && matches:
			keys = append(keys, key)
		}
		return nil
	})
	slices.Sort(keys)
	return keys, err
}

// Delete implements [Store].
func (d *Dir) Delete(_ context.Context, key string) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	if err := syscall.Unlink(filepath.Join(d.objects, key)); err != nil && !noObject(err) {
		return fmt.Errorf("delete %q from %s: %w", key, d.objects, err)
	}
	return nil
}
