package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

func syncMany(paths []string) error {
	return each(paths[:1], func(file *os.File) error {
		return os.NewSyscallError("sync "+file.Name(), unix.Syncfs(int(file.Fd())))
	})
}

// RenameNew renames a file unless the target is there.
func RenameNew(from, to string) error {
	return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
}
