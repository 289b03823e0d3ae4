package dirinbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sluiceflow/sluice/internal/pattern"
	"github.com/sluiceflow/sluice/queueadapter"
)

// candidate is a file that will be ready if it stays as it is.
type candidate struct {
	fs.FileInfo
	marker fs.FileInfo
	// quiet is how long it must stay as it is.
	quiet time.Duration
}

// list returns the inbox's candidates, in the order in which they came.
func (s *Source) list() ([]candidate, error) {
	entries, err := os.ReadDir(s.config.Dir)
	if err != nil {
		return nil, fmt.Errorf("list inbox: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !entry.Type().IsRegular() })
	var markers markerSet
	if s.config.Ready == ReadyMarker {
		entries, markers = splitMarkers(entries, s.config.Marker)
	}
	var found []candidate
	for _, entry := range entries {
		if queueadapter.Ignored(entry.Name()) {
			continue
		}
		file, ok, err := s.examine(entry, markers)
		if unlessGone(err) != nil {
			return nil, fmt.Errorf("list inbox: %w", err)
		} else if ok {
			found = append(found, file)
		}
	}
	// The change time is when a file came. Its mtime is whatever its sender likes.
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(changeTime(a).Compare(changeTime(b)), cmp.Compare(a.Name(), b.Name()))
	})
	return found, nil
}

func (s *Source) examine(entry fs.DirEntry, markers markerSet) (file candidate, ok bool, err error) {
	if s.config.Ready == ReadyMarker {
		marker := markers.of(entry.Name())
		if marker == nil {
			return file, false, nil
		}
		if file.marker, err = marker.Info(); err != nil {
			return file, false, err
		}
	}
	if file.FileInfo, err = entry.Info(); err != nil {
		return file, false, err
	}
	// A marker that came first says nothing of what was written after it.
	if s.config.Ready == ReadySettle || file.marker != nil && changeTime(file.marker).Before(changeTime(file)) {
		file.quiet = s.config.Settle
	}
	return file, file.Mode().IsRegular(), nil
}

// markerSet finds a file's marker, whatever its letter case.
type markerSet struct {
	before, after string
	byFoldedName  map[string][]fs.DirEntry
}

func splitMarkers(entries []fs.DirEntry, template string) (files []fs.DirEntry, markers markerSet) {
	markers.before, markers.after, _ = strings.Cut(template, placeholder)
	markers.byFoldedName = map[string][]fs.DirEntry{}
	before, after := pattern.Fold(markers.before), pattern.Fold(markers.after)
	for _, entry := range entries {
		if name := pattern.Fold(entry.Name()); strings.HasPrefix(name, before) && strings.HasSuffix(name, after) {
			markers.byFoldedName[name] = append(markers.byFoldedName[name], entry)
		} else {
			files = append(files, entry)
		}
	}
	// Of files whose names differ only in case, each needs a marker that spells it exactly.
	spellings := map[string]int{}
	for _, file := range files {
		spellings[pattern.Fold(file.Name())]++
	}
	return slices.DeleteFunc(files, func(file fs.DirEntry) bool {
		marker := markers.of(file.Name())
		return marker == nil || spellings[pattern.Fold(file.Name())] > 1 && !strings.Contains(marker.Name(), file.Name())
	}), markers
}

func (m markerSet) of(name string) (marker fs.DirEntry) {
	for _, marker = range m.byFoldedName[pattern.Fold(m.before+name+m.after)] {
		if strings.Contains(marker.Name(), name) {
			break
		}
	}
	return marker
}
