package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"

	"github.com/sluiceflow/sluice/activities"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/workflows"
)

// edition is the flows that a worker serves between two reloads.
type edition struct {
	// file is empty for a worker that has only Go flows.
	file    *flowfile.Project
	catalog *flow.Catalog
}

func (w *Worker) newEdition(ctx context.Context, file *flowfile.Project) (*edition, error) {
	e := &edition{file: cmp.Or(file, &flowfile.Project{})}
	if e.catalog = e.file.Catalog; e.catalog == nil || len(w.config.Flows) > 0 {
		var err error
		if e.catalog, err = flow.Compile(slices.Concat(e.file.Flows, w.config.Flows)...); err != nil {
			return nil, fmt.Errorf("check flows: %w", err)
		}
	}
	if err := w.checkKinds(e.catalog); err != nil {
		return nil, err
	}
	if file == nil {
		return e, nil
	}
	return e, w.versions.keep(ctx, file)
}

func (w *Worker) checkKinds(catalog *flow.Catalog) (err error) {
	interpreter := &workflows.Interpreter{Kinds: w.config.Kinds}
	for _, name := range catalog.Names() {
		root, _ := catalog.Shape(name)
		root.Walk(func(shape *flow.Shape) {
			if !interpreter.Knows(shape.Kind) {
				err = errors.Join(err, fmt.Errorf("check flows: %s in %s is of the kind %q, which is not in Config.Kinds", shape.ID, name, shape.Kind))
			}
		})
	}
	return err
}

func (w *Worker) adopt(e *edition) {
	w.current.Store(e)
	w.engine.UseFlows(e.catalog, workflows.Definition{Version: e.file.Version, HistoryLength: w.config.HistoryLength})
}

// catalogs yields the present flows, so that a fixed stage takes effect at once,
// and then those that the run began with, for a stage that has been removed since.
func (w *Worker) catalogs(ctx context.Context, call *workflows.Call) iter.Seq2[*flow.Catalog, error] {
	return func(yield func(*flow.Catalog, error) bool) {
		// A run can be started from an edited file, or retried, before the worker has noticed the edit.
		version := call.Version
		if version != w.current.Load().file.Version || call.Round > 0 || call.Tried > 0 {
			w.reload()
		}
		current := w.current.Load()
		if !yield(current.catalog, nil) || version == current.file.Version {
			return
		}
		if earlier, err := w.versions.load(ctx, version); earlier != nil || err != nil {
			yield(earlier, err)
		}
	}
}

// define also finds a flow that only a newer worker has, whose routes and schedules start runs on any worker.
func (w *Worker) define(ctx context.Context, name string) (workflows.Definition, error) {
	w.reload()
	definition, unknown := w.engine.Definition(ctx, name)
	if unknown == nil || w.config.File == nil {
		return definition, unknown
	}
	version, catalog, err := w.versions.published(ctx)
	if err != nil {
		return definition, fmt.Errorf("%w: %w", activities.ErrNotNow, err)
	}
	if catalog == nil || !slices.Contains(catalog.Names(), name) {
		return definition, unknown
	}
	definition.Version = version
	definition.Shape, err = catalog.Shape(name)
	return definition, err
}

// reload takes up the project's files if they have changed and are valid.
func (w *Worker) reload() {
	if !w.config.Reload || !w.current.Load().file.Stale() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.current.Load().file
	if !w.started || w.duties.Err() != nil || !old.Stale() {
		return
	}
	err := w.load(filepath.Join(old.Dir, old.Sources[0].Path), old)
	if err == nil {
		w.refused = ""
		w.config.Logger.Info("reloaded the project")
	} else if err.Error() != w.refused {
		w.refused = err.Error()
		w.config.Logger.Error("the project has changed and cannot be used; the last good one goes on", "problems", w.refused)
	}
}

func (w *Worker) load(path string, old *flowfile.Project) error {
	file, err := flowfile.Load(path, w.config.Stages...)
	if err != nil {
		return err
	}
	if file.Name != old.Name || file.Store != old.Store {
		return errors.New("a new name or store needs a restart")
	}
	next, err := w.newEdition(w.duties, file)
	if err != nil {
		return err
	}
	last := w.current.Load()
	// The queues may start a new flow as soon as they have its route.
	w.adopt(next)
	if err := w.serve(w.duties, next); err != nil {
		w.adopt(last)
		return errors.Join(err, w.serve(w.duties, last))
	}
	return nil
}
