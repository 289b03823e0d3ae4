// Package dirinbox takes the files that senders put in a folder.
package dirinbox

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// Ready says how to tell that a file is complete.
type Ready string

// The ways to tell. With each, a file that is known to be open for writing is not ready.
const (
	ReadySettle Ready = "settle" // it has not changed for the settle time
	ReadyRename Ready = "rename" // it is there: the sender renames finished files into place
	ReadyMarker Ready = "marker" // its marker file is there
)

// The defaults of [Config].
const (
	DefaultSettle = 2 * time.Second
	DefaultMarker = "{name}.done"
)

const placeholder = "{name}"

// Config describes a folder inbox.
type Config struct {
	Dir string
	// Ready defaults to ReadySettle.
	Ready Ready
	// Settle also applies to a file that changes after its marker came.
	Settle time.Duration
	// Marker is the name of a file's marker, with {name} for the file's own.
	Marker string
	// DiscardNotifications makes Watch find nothing, so that only Scan takes files.
	DiscardNotifications bool
}

// Source is a folder inbox. It implements queueadapter.Source.
type Source struct {
	config Config
	// writers asks the system whether a file is open for writing.
	writers      writerTest
	keepOriginal time.Duration
	watchers     atomic.Int32
}

// New checks the settings and returns the source. The folder need not exist yet.
func New(config Config) (*Source, error) {
	config.Ready = cmp.Or(config.Ready, ReadySettle)
	config.Settle = cmp.Or(config.Settle, DefaultSettle)
	config.Marker = cmp.Or(config.Marker, DefaultMarker)
	switch {
	case config.Dir == "":
		return nil, errors.New("dir must name a folder")
	case config.Ready != ReadySettle && config.Ready != ReadyRename && config.Ready != ReadyMarker:
		return nil, fmt.Errorf("ready must be settle, rename or marker, not %q", config.Ready)
	case config.Settle < 0:
		return nil, fmt.Errorf("settle must be a positive time, not %s", config.Settle)
	case strings.Count(config.Marker, placeholder) != 1 || config.Marker == placeholder || strings.Contains(config.Marker, "/"):
		return nil, fmt.Errorf("marker must be a file name that adds something to {name}, such as %q, not %q", DefaultMarker, config.Marker)
	}
	dir, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, fmt.Errorf("find folder %s: %w", config.Dir, err)
	}
	config.Dir = dir
	return &Source{config: config, writers: askSystem, keepOriginal: keepOriginal}, nil
}

// Settling is how long a finished file lies in the folder before it is taken.
func (s *Source) Settling() time.Duration {
	if s.config.Ready != ReadySettle {
		return 0
	}
	return s.config.Settle
}

func (s *Source) path(name string) string { return filepath.Join(s.config.Dir, name) }
