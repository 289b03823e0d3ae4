package flowfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// mtimeGrain is the longest time in which two writes can leave the same modification time.
const mtimeGrain = 2 * time.Second

var (
	errTooLarge = fmt.Errorf("the project's files are larger than the limit of %d MiB", MaxSize>>20)
	globSyntax  = regexp.MustCompile(`[*?[\\]`)
)

// disk reads a project's files and remembers enough to notice a change.
type disk struct {
	dir, main string
	globs     []string
	size      int
	// settled holds the files whose next change is sure to show in their metadata.
	settled map[string]fs.FileInfo
}

func (d *disk) read(path string) (Source, error) {
	full := filepath.Join(d.dir, path)
	info, err := os.Stat(full)
	if err != nil {
		return Source{}, err
	}
	content, err := readAtMost(full, info, MaxSize-d.size)
	if err != nil {
		return Source{}, err
	}
	d.size += len(content)
	if d.settled == nil {
		d.settled = map[string]fs.FileInfo{}
	}
	if time.Since(info.ModTime()) > mtimeGrain {
		d.settled[path] = info
	}
	return Source{Path: path, Content: content}, nil
}

func readAtMost(path string, info fs.FileInfo, limit int) ([]byte, error) {
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(content) > limit {
		return nil, errTooLarge
	}
	return content, err
}

// match lists the files that glob names, relative to the project's folder.
func (d *disk) match(glob string) ([]string, error) {
	if !filepath.IsAbs(glob) {
		glob = filepath.Join(globSyntax.ReplaceAllString(d.dir, `\$0`), glob)
	}
	matches, err := filepath.Glob(glob)
	var paths []string
	for _, match := range matches {
		// As in a shell, a wildcard passes over dot files, which editors leave behind.
		hidden := strings.HasPrefix(filepath.Base(match), ".") && !strings.HasPrefix(filepath.Base(glob), ".")
		if path, err := filepath.Rel(d.dir, match); err == nil && !hidden {
			paths = append(paths, path)
		}
	}
	return paths, err
}

func (d *disk) differs(sources []Source) bool {
	now := map[string]bool{d.main: true}
	for _, glob := range d.globs {
		paths, _ := d.match(glob) // the glob was checked when it was loaded
		for _, path := range paths {
			now[path] = true
		}
	}
	return len(now) != len(sources) || slices.ContainsFunc(sources, d.changed)
}

func (d *disk) changed(source Source) bool {
	full := filepath.Join(d.dir, source.Path)
	info, err := os.Stat(full)
	if err != nil {
		return true
	}
	if old := d.settled[source.Path]; old != nil && os.SameFile(old, info) && old.Size() == info.Size() && old.ModTime().Equal(info.ModTime()) {
		return false
	}
	content, err := readAtMost(full, info, len(source.Content))
	return err != nil || !bytes.Equal(content, source.Content)
}

func unreadable(path string, err error) Problem {
	problem := Problem{File: path, Message: "read project: " + cause(err).Error()}
	if errors.Is(err, fs.ErrNotExist) {
		problem.Hint = "make one with `sluice init`, or name another with -f FILE"
	}
	return problem
}

// cause drops the path from an error whose message names the file already.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
