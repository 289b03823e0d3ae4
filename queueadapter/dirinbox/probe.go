package dirinbox

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// writerState is the system's answer to whether a file is open for writing.
type writerState int

const (
	writerUnknown writerState = iota
	writerPresent
	writerAbsent
)

type writerTest func(*os.File) writerState

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && changeTime(a).Equal(changeTime(b))
}

// atRest reports whether a file is still as it was seen, can be read, and has no writer that we know of.
func (s *Source) atRest(seen fs.FileInfo) (bool, error) {
	path := s.path(seen.Name())
	info, err := os.Lstat(path)
	if err != nil || !unchanged(info, seen) {
		return false, unlessGone(err)
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		// A file server holds a write lease for its client.
		return false, nil
	} else if err != nil {
		return false, unlessGone(err)
	}
	return s.writers(file) != writerPresent, file.Close()
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) {
		return nil
	}
	return err
}
