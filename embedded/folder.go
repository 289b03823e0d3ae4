package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// formatVersion counts the changes to the data folder that an older Sluice could not read.
const formatVersion = 1

// folder is the absolute path of a data folder. Nothing in the folder depends on that path.
type folder string

func (f folder) versionFile() string { return filepath.Join(string(f), "version") }
func (f folder) serverDir() string   { return filepath.Join(string(f), "server") }
func (f folder) lockFile() string    { return filepath.Join(f.serverDir(), "lock") }
func (f folder) keyFile() string     { return filepath.Join(f.serverDir(), "key.pem") }
func (f folder) addressFile() string { return filepath.Join(f.serverDir(), "address.json") }

// openFolder creates the data folder if it is missing, and closes it to other users.
func openFolder(dir string) (folder, error) {
	path, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	f := folder(path)
	if err := makePrivate(path); err != nil {
		return "", err
	}
	if err := f.checkVersion(); err != nil {
		return "", err
	}
	return f, makePrivate(f.serverDir())
}

func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d; run as that user, or choose another data folder", dir, owner)
	}
	if info.Mode()&fs.ModeSticky != 0 {
		return fmt.Errorf("%s is shared between users; choose a folder inside it", dir)
	}
	if info.Mode().Perm()&0o077 == 0 {
		return nil
	}
	return os.Chmod(dir, info.Mode().Perm()&0o700)
}

func (f folder) checkVersion() error {
	text, err := os.ReadFile(f.versionFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version < 1 {
		return fmt.Errorf("%s holds no format version; restore the folder from a backup", f.versionFile())
	}
	if version > formatVersion {
		return fmt.Errorf("its format version %d is newer than version %d, which this Sluice reads; upgrade Sluice", version, formatVersion)
	}
	return nil
}

// prepare writes the files that a new folder lacks. The caller holds the lock.
func (f folder) prepare() error {
	// A newer Sluice may have hosted while this process waited for the lock.
	if err := f.checkVersion(); err != nil {
		return err
	}
	key, err := newKey()
	if err != nil {
		return err
	}
	for path, content := range map[string][]byte{
		f.versionFile(): fmt.Appendln(nil, formatVersion),
		f.keyFile():     key,
		filepath.Join(f.serverDir(), ".gitignore"): []byte("*\n"),
	} {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			if err := replaceFile(path, content); err != nil {
				return err
			}
		}
	}
	return nil
}

// replaceFile leaves either the old content or all of the new. The caller holds the lock.
func replaceFile(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// withAdvice adds the way out to the errors of a disk that takes no writes.
func withAdvice(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w; the data folder must be writable, and not read-only", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w; the disk is full, so free some space and try again", err)
	}
	return err
}
