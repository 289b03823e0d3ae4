// Package disk holds the file system steps that the stores share: locks that end
// with their process, scratch folders and syncing.
package disk

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const lockSuffix = ".lock"

// CreateLocked makes a new file in dir that stays locked until it is closed or its process dies.
func CreateLocked(dir, prefix string) (*os.File, error) {
	for {
		file, err := os.OpenFile(filepath.Join(dir, prefix+rand.Text()+lockSuffix), os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.MkdirAll(dir, 0o700); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		// Until it is locked, another process can take it for abandoned and remove it.
		if held, err := lock(file); held || err != nil {
			return file, err
		}
	}
}

// lock closes the file unless it gets the lock and the file is still in its place.
func lock(file *os.File) (held bool, err error) {
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		if _, err = os.Lstat(file.Name()); err == nil {
			return true, nil
		}
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return false, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
}

// Unlock closes a locked file. Closing alone would leave the lock with a child that is being forked.
func Unlock(file *os.File) error {
	return errors.Join(syscall.Flock(int(file.Fd()), syscall.LOCK_UN), file.Close())
}

// Abandoned locks and yields, by name, the files of [CreateLocked] that nobody holds.
func Abandoned(dir string) iter.Seq2[*os.File, error] {
	return func(yield func(*os.File, error) bool) {
		entries, err := os.ReadDir(dir)
		if IgnoreMissing(err) != nil {
			yield(nil, err)
			return
		}
		for _, entry := range entries {
			if !strings.HasSuffix(entry.Name(), lockSuffix) {
				continue
			}
			held := false
			file, err := os.OpenFile(filepath.Join(dir, entry.Name()), os.O_RDWR|os.O_APPEND, 0)
			if err == nil {
				held, err = lock(file)
			}
			if (held || IgnoreMissing(err) != nil) && !yield(file, err) {
				return
			}
		}
	}
}

// IgnoreMissing turns the error of a file that is not there into nil.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
