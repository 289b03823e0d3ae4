package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncMany hands each path to the drive, then has the drive empty its cache once.
func syncMany(paths []string) error {
	if err := each(paths, func(file *os.File) error { return unix.Fsync(int(file.Fd())) }); err != nil {
		return err
	}
	return each(paths[:1], (*os.File).Sync)
}

// RenameNew renames a file unless the target is there.
func RenameNew(from, to string) error { return unix.RenamexNp(from, to, unix.RENAME_EXCL) }
