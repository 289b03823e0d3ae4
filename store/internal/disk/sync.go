package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// manyPaths is where one sync of the file system becomes cheaper than one for each path.
const manyPaths = 24

// Sync makes files and folders of one file system survive a power loss.
func Sync(paths ...string) error {
	if len(paths) > manyPaths {
		return syncMany(paths)
	}
	// Side by side, the syncs share their waits for the disk.
	var syncs errgroup.Group
	for _, path := range paths {
		syncs.Go(func() error { return each([]string{path}, (*os.File).Sync) })
	}
	return syncs.Wait()
}

func each(paths []string, sync func(*os.File) error) error {
	for _, path := range paths {
		file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			err = errors.Join(sync(file), file.Close())
		}
		// Some network file systems can't sync a folder, and have no need to.
		if err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// MakeDirs is like [os.MkdirAll], but what it makes survives a power loss.
func MakeDirs(path string) error {
	err := os.Mkdir(path, 0o700)
	if errors.Is(err, fs.ErrNotExist) {
		if err = MakeDirs(filepath.Dir(path)); err == nil {
			err = os.Mkdir(path, 0o700)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Create writes content to a new file.
func Create(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
