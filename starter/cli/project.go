package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/starter/cli/internal/datadir"
)

const (
	defaultFile    = "sluice.yaml"
	defaultDataDir = ".sluice"
)

// project is the flows of the project file and of the program together.
type project struct {
	// file is nil for a program that has only Go flows.
	file    *flowfile.Project
	catalog *flow.Catalog
}

func (a *app) projectFile() string {
	if info, err := os.Stat(a.file); err == nil && info.IsDir() {
		return filepath.Join(a.file, defaultFile)
	}
	return cmp.Or(a.file, defaultFile)
}

func (a *app) dataFolder() (datadir.Dir, error) {
	path, err := filepath.Abs(cmp.Or(a.dataDir, filepath.Join(filepath.Dir(a.projectFile()), defaultDataDir)))
	return datadir.Dir(path), err
}

// load reads and checks the project. It writes nothing.
func (a *app) load() (*project, error) {
	p, flows := &project{}, a.Flows
	_, err := os.Lstat(a.projectFile())
	switch missing := errors.Is(err, fs.ErrNotExist) && a.file == ""; {
	case missing && len(a.Flows) == 0:
		return nil, usage("there is no %s here; name a project file with -f, or make one with: %s init", defaultFile, a.Name)
	case !missing:
		if p.file, err = flowfile.Load(a.projectFile(), a.Stages...); err != nil {
			return nil, err
		}
		p.catalog, flows = p.file.Catalog, slices.Concat(p.file.Flows, a.Flows)
	}
	if len(a.Flows) > 0 {
		if p.catalog, err = flow.Compile(flows...); err != nil {
			return nil, usage("check flows: %w", err)
		}
	}
	return p, nil
}

// settings has no name for a project that states none; that one is given proposedName, once.
func (p *project) settings(program string) (settings datadir.Settings, proposedName string) {
	if p.file == nil {
		return settings, program
	}
	settings.Store, settings.Retention = p.file.Store, p.file.Retention
	if inside, err := filepath.Rel(p.file.Dir, p.file.Store); err == nil && filepath.IsLocal(inside) {
		settings.Store = inside
	}
	if p.file.NameGiven {
		settings.Name = p.file.Name
	}
	return settings, p.file.Name
}

// params reads NAME=VALUE pairs for a flow.
func (p *project) params(name string, pairs []string) (flow.Params, error) {
	shape, err := p.catalog.Shape(name)
	if err != nil {
		return nil, err
	}
	if p.file != nil && slices.Contains(p.file.Catalog.Names(), name) {
		return p.file.ParseParams(name, pairs)
	}
	// Go code can read a parameter that its flow does not declare.
	undeclared := flow.Params{}
	declared := slices.DeleteFunc(slices.Clone(pairs), func(pair string) bool {
		key, value, isPair := strings.Cut(pair, "=")
		if !isPair || shape.Params[key] != nil || slices.Contains(shape.Required, key) {
			return false
		}
		undeclared[key] = value
		return true
	})
	params, err := (&flowfile.Project{Catalog: p.catalog}).ParseParams(name, declared)
	for key, value := range params {
		undeclared[key] = value
	}
	return undeclared, err
}

// waits reports whether a flow can wait at all, and whether for a file or an event.
func (p *project) waits(name string) (atAll, forArrivals bool) {
	shape, err := p.catalog.Shape(name)
	if err != nil {
		return true, true // a run can outlive its flow
	}
	shape.Walk(func(node *flow.Shape) {
		atAll = atAll || node.Kind == flow.KindWait || node.Kind == flow.KindStream
		forArrivals = forArrivals || node.Trigger.File != "" || node.Trigger.Event != ""
	})
	// The waits that a dynamic stage can build are only in the routes.
	forArrivals = forArrivals || slices.ContainsFunc(p.catalog.Routes(), func(route flow.Route) bool {
		return route.Flow == name && route.Stage != ""
	})
	return atAll || forArrivals, forArrivals
}
