package flowfile

import (
	"cmp"
	"errors"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile/internal/expression"
	"github.com/sluiceflow/sluice/internal/text"
)

// loader turns a project's sources into a Project. It goes on after a mistake, to report them all at once.
type loader struct {
	project  *Project
	findings *findings
	// shownDir is the project's folder as the user named it.
	shownDir string
	goStages map[string]*flow.Node
	goShapes map[string]*flow.Shape
	runtime  *runtime

	flows map[string]*flowSpec
	// places holds where each node is written, by its place in the catalog.
	places      map[string]place
	expressions map[string]*expression.Expression
	// waits holds the node of each wait for a file or an event. The catalog knows
	// by a node's address that a wait in a used flow is that flow's own.
	waits  map[*waitSpec]*flow.Node
	advice advice

	size, expansion, stages int
}

func newLoader(dir, shownDir string, goStages []*flow.Node) *loader {
	l := &loader{
		project:     &Project{Dir: dir, captures: map[string][]string{}, computed: map[string][]string{}},
		findings:    &findings{faulty: map[*yaml.Node]bool{}},
		shownDir:    shownDir,
		goStages:    map[string]*flow.Node{},
		goShapes:    map[string]*flow.Shape{},
		runtime:     &runtime{dir: dir},
		flows:       map[string]*flowSpec{},
		places:      map[string]place{},
		expressions: map[string]*expression.Expression{},
		waits:       map[*waitSpec]*flow.Node{},
		advice:      newAdvice(),
	}
	for _, stage := range goStages {
		l.goStages[stage.ID()] = stage
	}
	return l
}

func (l *loader) load(main Source, included func(*projectSpec) []Source) (*Project, error) {
	root, whole := l.parse(main)
	if !whole {
		return nil, l.findings.problems
	}
	specs := &decoder{fields: map[reflect.Type][]reflect.StructField{}}
	var spec projectSpec
	specs.file(root, &spec)
	parts := []*partSpec{&spec.partSpec}
	for _, source := range included(&spec) {
		if root, ok := l.parse(source); ok {
			parts = append(parts, new(partSpec))
			specs.file(root, parts[len(parts)-1])
		} else {
			whole = false
		}
	}
	l.settings(&spec)
	l.inboxes(parts)
	// Without one of the files, each use of its flows would be reported too.
	if whole {
		l.buildFlows(parts)
		l.compile(root)
	}
	if len(l.findings.problems) > 0 {
		return nil, sorted(l.findings.problems)
	}
	l.advice.give()
	l.project.Warnings = sorted(l.findings.warnings)
	l.project.Version = version(l.project.Sources)
	return l.project, nil
}

func (l *loader) readIncludes(files *disk, spec *projectSpec) (sources []Source) {
	seen := map[string]bool{files.main: true}
	items := spec.value("include").items()
	for i, glob := range spec.Include {
		at := items[i]
		paths, err := files.match(glob)
		switch {
		case glob == "":
			continue
		case err != nil:
			at.fault("", "bad include %q: %v", glob, err)
		case len(paths) == 0 && !globSyntax.MatchString(glob):
			at.fault("the path is relative to the project file", "include %s: there is no such file", glob)
		case len(paths) == 0:
			at.warn("", "no file matches %s", glob)
		}
		files.globs = append(files.globs, glob)
		for _, path := range paths {
			if seen[path] {
				continue
			}
			seen[path] = true
			if source, err := files.read(path); err != nil {
				at.fault("", "include %s: %v", path, cause(err))
			} else {
				sources = append(sources, source)
			}
		}
	}
	return sources
}

var notInID = regexp.MustCompile(`[^\p{L}\p{M}\p{N}_.-]+`)

func (l *loader) settings(spec *projectSpec) {
	p := l.project
	if p.Name, p.NameGiven = spec.Name, spec.Name != ""; p.NameGiven {
		spec.value("name").check(flow.CheckID(p.Name))
	} else if p.Name = strings.Trim(text.Cut(notInID.ReplaceAllString(filepath.Base(p.Dir), "-"), flow.MaxIDLength), "-."); flow.CheckID(p.Name) != nil {
		p.Name = "sluice"
	}
	if p.Store = spec.Store; p.Store != "" && !strings.Contains(p.Store, "://") {
		p.Store = l.absolute(spec.value("store"), p.Store)
	}
	p.WaitLifespan, p.ErrorLifespan = spec.Queues.WaitLifespan, spec.Queues.ErrorLifespan
	p.SweepEvery, p.Retention = time.Duration(spec.Sweep.Every), spec.Retention
}

func (l *loader) absolute(at place, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		at.fault("write the full path", "~ is not expanded")
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(l.project.Dir, path)
}

// named yields the entries of one top-level mapping of every file, and reports bad and repeated names.
func named(parts []*partSpec, key string, yield func(part *partSpec, name string)) {
	first := map[string]place{}
	for _, part := range parts {
		if !part.has(key) {
			continue
		}
		for at := range part.value(key).entries {
			name := at.node.Value
			if earlier, repeated := first[name]; repeated {
				at.fault("", "two %s have the name %q; the first is at %s", key, name, earlier)
			} else if at.check(flow.CheckID(name)) {
				first[name] = at
				yield(part, name)
			}
		}
	}
}

func (l *loader) buildFlows(parts []*partSpec) {
	var names []string
	named(parts, "flows", func(part *partSpec, name string) {
		l.flows[name], names = part.Flows[name], append(names, name)
	})
	for _, name := range names {
		l.project.Flows = append(l.project.Flows, l.topFlow(name, l.flows[name]))
	}
	slices.Sort(l.runtime.secrets)
	l.runtime.secrets = slices.Compact(l.runtime.secrets)
}

// compile makes the catalog, and finds where its mistakes are written.
func (l *loader) compile(root place) {
	var err error
	l.project.Catalog, err = flow.Compile(l.project.Flows...)
	joined, _ := err.(interface{ Unwrap() []error })
	if joined == nil {
		root.check(err)
		return
	}
	for _, err := range joined.Unwrap() {
		mistake, ok := errors.AsType[*flow.Mistake](err)
		if !ok {
			root.check(err)
			continue
		}
		// A node inside a Go flow has no place of its own.
		path := mistake.Place
		for l.places[path].node == nil && path != "" {
			path = path[:max(0, strings.LastIndex(path, "/"))]
		}
		cmp.Or(l.places[path], root).check(mistake.Err)
	}
}
