// Package flowfile reads a project file, sluice.yaml, into the flows that the
// flow package's builders make, and reports every problem in it with its place.
package flowfile

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// The limits of a project.
const (
	// MaxSize is the size of all of a project's files together, in bytes.
	MaxSize = 8 << 20
	// MaxExpansion is the size of a project once every alias and use is written out.
	MaxExpansion = 64 << 20
	// MaxNesting is how deeply YAML lists and mappings can nest.
	MaxNesting = 400
	// MaxProblems is how many problems, and how many warnings, are reported.
	MaxProblems = 200
)

// Project is a loaded project. Its fields must not be changed.
type Project struct {
	Name string
	// NameGiven is false when Name was made from the folder's name.
	NameGiven bool
	// Dir is the absolute path of the folder in which commands run.
	Dir     string
	Flows   []*flow.Node
	Catalog *flow.Catalog
	// Version is a hash of the sources, in hex. It is the same on every host.
	Version string
	Sources []Source
	Inboxes []Inbox
	// Store is a URL, an absolute path, or empty for the default.
	Store string
	// Zero stands for the default. A negative SweepEvery turns the periodic sweep off.
	WaitLifespan, ErrorLifespan, SweepEvery, Retention time.Duration
	Warnings                                           Problems

	// disk is nil for a project that was not read from disk.
	disk *disk
	// captures holds, by flow, the parameters that a starting file would give.
	captures map[string][]string
	// computed holds, by flow, the parameters whose default is an expression.
	computed map[string][]string
}

// Source is one file of a project.
type Source struct {
	// Path is relative to the project's folder.
	Path    string
	Content []byte
}

// Inbox holds the settings of a source of arrivals. Exactly one of Dir, Bucket
// and NATS is set. A zero value elsewhere stands for the default.
type Inbox struct {
	Name string
	// Dir is an absolute path.
	Dir    string
	Bucket string
	NATS   string
	// Subject belongs to NATS.
	Subject string
	// Ready is settle, rename or marker.
	Ready  string
	Settle time.Duration
	// Marker is set when Ready is marker.
	Marker          string
	Duplicates      flow.Duplicates
	DuplicateWindow time.Duration
}

// Load reads the project file at path and the files that it includes. A stage
// can name any of goStages with use. For an invalid project the error is [Problems].
func Load(path string, goStages ...*flow.Node) (*Project, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("read project: %w", err)
	}
	files := &disk{dir: filepath.Dir(absolute), main: filepath.Base(absolute)}
	main, err := files.read(files.main)
	if err != nil {
		return nil, Problems{unreadable(path, err)}
	}
	l := newLoader(files.dir, filepath.Dir(path), goStages)
	l.project.disk = files
	return l.load(main, func(spec *projectSpec) []Source { return l.readIncludes(files, spec) })
}

// LoadSources is like [Load] for the Sources of a project that was loaded
// before; the first is the main file. It reads nothing from disk. Commands run in dir.
func LoadSources(dir string, sources []Source, goStages ...*flow.Node) (*Project, error) {
	if len(sources) == 0 {
		return nil, errors.New("read project: it has no files")
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("read project: %w", err)
	}
	return newLoader(absolute, "", goStages).load(sources[0], func(*projectSpec) []Source { return sources[1:] })
}

// Stale reports whether a source has changed on disk, or an include now matches
// other files. A project from [LoadSources] is never stale.
func (p *Project) Stale() bool { return p.disk != nil && p.disk.differs(p.Sources) }

func version(sources []Source) string {
	hash := sha256.New()
	for _, source := range sources {
		hash.Write(fmt.Appendf(nil, "%q %d\n", source.Path, len(source.Content)))
		hash.Write(source.Content)
	}
	return hex.EncodeToString(hash.Sum(nil))
}
