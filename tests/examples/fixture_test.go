// Package examples_test runs the examples and the commands in their pages.
package examples_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../.."

// copyExample copies an example into a scratch checkout, without what a local run has left in it, and returns its folder.
func copyExample(t *testing.T, name string) string {
	t.Helper()
	source, target := filepath.Join(root, "examples", name), filepath.Join(t.TempDir(), "examples", name)
	require.NoError(t, fs.WalkDir(os.DirFS(source), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path == ".sluice" || path == "out":
			return fs.SkipDir
		case entry.IsDir():
			err := os.MkdirAll(filepath.Join(target, path), 0o755)
			if err == nil && path == "inbox" {
				return fs.SkipDir
			}
			return err
		default:
			return os.WriteFile(filepath.Join(target, path), []byte(read(t, source, path)), 0o644)
		}
	}))
	return target
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

// written returns the files in a project's batches, by name.
func written(t *testing.T, project string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(project, "out", "*", "*"))
	require.NoError(t, err)
	files := map[string]string{}
	for _, path := range paths {
		require.NotContains(t, files, filepath.Base(path))
		files[filepath.Base(path)] = read(t, path)
	}
	return files
}
