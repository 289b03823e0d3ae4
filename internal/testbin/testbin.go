// Package testbin gives tests the sluice binary, linked once for all packages.
package testbin

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Path returns $SLUICE_TEST_BINARY if it is set, and otherwise an up-to-date build of cmd/sluice.
func Path(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("SLUICE_TEST_BINARY"); path != "" {
		return path
	}
	path, err := buildOnce()
	if err != nil {
		t.Fatalf("build sluice: %v", err)
	}
	return path
}

var buildOnce = sync.OnceValues(func() (string, error) { return Build("./cmd/sluice") })

// Root returns the folder of Sluice's module, also from inside a module that requires it.
func Root() (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/sluiceflow/sluice").Output()
	if err != nil {
		return "", fmt.Errorf("find Sluice's module with go list: %w", err)
	}
	return strings.TrimSpace(string(root)), nil
}

// Build returns an up-to-date build of the program in a folder under [Root].
func Build(folder string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	if err := dependOn(root); err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "sluice-test", filepath.Base(folder))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	// Without the commit's stamp, the link is skipped until the code changes.
	command := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, folder)
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
}

// dependOn lists the module's folders, so that go test drops a cached result when a source has changed.
func dependOn(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
}
