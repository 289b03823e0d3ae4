// Package datadir keeps the CLI's own records in a project's data folder: what the
// project is called, its last good settings, and which task queues are being served.
package datadir

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Dir is the absolute path of a data folder.
type Dir string

// Path returns the path of something in the folder.
func (d Dir) Path(parts ...string) string { return filepath.Join(string(d), filepath.Join(parts...)) }

// Prepare creates the folder if it is missing, closes it to other users and hides it from git.
func (d Dir) Prepare() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	info, err := os.Stat(string(d))
	switch {
	case err != nil:
	case info.Mode()&fs.ModeSticky != 0:
		err = errors.New("it is shared between users; choose a folder inside it")
	case info.Mode().Perm()&0o077 != 0:
		err = os.Chmod(string(d), 0o700)
	}
	if err != nil {
		return err
	}
	if _, err := os.Stat(d.Path(".gitignore")); err == nil {
		return nil
	}
	return replace(d.Path(".gitignore"), []byte("*\n"))
}

// DefaultName returns the name of a project that states none: the first that was ever proposed.
func (d Dir) DefaultName(proposed string) (string, error) {
	kept, err := os.ReadFile(d.Path("name"))
	if errors.Is(err, fs.ErrNotExist) {
		return proposed, replace(d.Path("name"), []byte(proposed+"\n"))
	}
	return strings.TrimSpace(string(kept)), err
}

// Settings are all that it takes to reach a project's runs and files.
type Settings struct {
	Name string `json:"name"`
	// Store is a URL, a path from the project's folder, or empty for the default.
	Store     string        `json:"store,omitempty"`
	Retention time.Duration `json:"retention,omitempty"`
}

// Several project files in one folder share its data folder.
func (d Dir) settingsFile(projectFile string) string {
	return d.Path("settings", filepath.Base(projectFile)+".json")
}

// Remember keeps the settings of a project file that is valid.
func (d Dir) Remember(projectFile string, settings Settings) error {
	content, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	if kept, _ := os.ReadFile(d.settingsFile(projectFile)); bytes.Equal(kept, content) {
		return nil
	}
	return replace(d.settingsFile(projectFile), content)
}

// Recall returns the settings that a project file had when it was last valid.
func (d Dir) Recall(projectFile string) (settings Settings, found bool) {
	content, err := os.ReadFile(d.settingsFile(projectFile))
	found = err == nil && json.Unmarshal(content, &settings) == nil
	return settings, found
}

// replace leaves either the old content or all of the new.
func replace(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (d Dir) lock(name string) (*flock.Flock, error) {
	path := d.Path("serving", fmt.Sprintf("%x", sha256.Sum256([]byte(name)))[:32])
	return flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR)), os.MkdirAll(filepath.Dir(path), 0o700)
}

// Announce says that this process serves something, until release is called or the process ends.
func (d Dir) Announce(service string) (release func() error, err error) {
	lock, err := d.lock(service)
	if err != nil {
		return nil, err
	}
	return lock.Close, lock.RLock()
}

// Announced reports whether any process has announced the service.
func (d Dir) Announced(service string) (bool, error) {
	// Those who ask take turns, or one would take the other for a server.
	turn, err := d.lock("")
	if err == nil {
		err = turn.Lock()
	}
	if err != nil {
		return false, err
	}
	defer func() { _ = turn.Close() }()
	lock, err := d.lock(service)
	if err != nil {
		return false, err
	}
	free, err := lock.TryLock()
	return !free, errors.Join(err, lock.Close())
}
