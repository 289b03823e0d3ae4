package checkout

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
)

// Books stands for a shop's database: a folder with one file an entry.
type Books struct{ dir string }

// OpenBooks creates the folder if it is missing.
func OpenBooks(dir string) (*Books, error) { return &Books{dir: dir}, os.MkdirAll(dir, 0o755) }

func (b *Books) path(key string) string { return filepath.Join(b.dir, url.PathEscape(key)) }

// Enter writes an entry, or replaces the one with that key.
func (b *Books) Enter(key, entry string) error {
	return os.WriteFile(b.path(key), []byte(entry), 0o644)
}

// Strike removes an entry if it is there.
func (b *Books) Strike(key string) error {
	if err := os.Remove(b.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Entries returns all entries, sorted.
func (b *Books) Entries() (entries []string, err error) {
	files, err := os.ReadDir(b.dir)
	for _, file := range files {
		entry, err := os.ReadFile(filepath.Join(b.dir, file.Name()))
		if err != nil {
			return nil, err
		}
		entries = append(entries, string(entry))
	}
	slices.Sort(entries)
	return entries, err
}
