package activities

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/values"
)

// cachedLayers bounds the cache. A layer is at most a megabyte, and those of one run share most of it.
const cachedLayers = 128

// Layers finds the layers of values that calls name.
type Layers struct {
	cache   *lru.Cache[string, *values.Layer]
	flights singleflight.Group
	ask     func(ctx context.Context, run, layer string) (flow.Data, error)
}

// NewLayers returns a cache that calls ask, which queries the run, for a layer that it lacks.
func NewLayers(ask func(ctx context.Context, run, layer string) (flow.Data, error)) *Layers {
	cache, _ := lru.New[string, *values.Layer](cachedLayers) // it fails only on a size below one
	return &Layers{cache: cache, ask: ask}
}

// Share keeps a layer that a run in this process is about to name.
func (l *Layers) Share(layer *values.Layer) { l.cache.Add(layer.ID, layer) }

func (l *Layers) sources(ctx context.Context, call workflows.Call) (params, data flow.Source, err error) {
	for _, view := range []*values.View{&call.Params, &call.Data, &call.Later} {
		if view.Layer == nil && view.Base != "" {
			if view.Layer, err = l.find(ctx, call.Run, view.Base); err != nil {
				return nil, nil, fmt.Errorf("read the run's data: %w", err)
			}
		}
	}
	if data = call.Data.Source(); call.Method == workflows.MethodCancel {
		data = overlay{top: data, bottom: call.Later.Source()}
	}
	return call.Params.Source(), data, nil
}

func (l *Layers) find(ctx context.Context, run, id string) (*values.Layer, error) {
	if layer, cached := l.cache.Get(id); cached {
		return layer, nil
	}
	found, err, _ := l.flights.Do(id, func() (any, error) {
		entries, err := l.ask(ctx, run, id)
		if err != nil {
			return nil, err
		}
		layer := values.NewLayer(id, entries)
		l.Share(layer)
		return layer, nil
	})
	layer, _ := found.(*values.Layer)
	return layer, err
}

// overlay is what a cancel sees: the data as its stage left it, plus the keys added since.
type overlay struct{ top, bottom flow.Source }

func (o overlay) Get(key string) (json.RawMessage, error) {
	if value, err := o.top.Get(key); value != nil || err != nil {
		return value, err
	}
	return o.bottom.Get(key)
}

func (o overlay) All() (flow.Data, error) {
	all, err := o.bottom.All()
	if err != nil {
		return nil, err
	}
	top, err := o.top.All()
	maps.Copy(all, top)
	return all, err
}
