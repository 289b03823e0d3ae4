package flowfile

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/flow"
)

// parameters is what a node's params say.
type parameters struct {
	fixed    flow.Params
	required []string
	computed map[string]value
	// defaults apply where the enclosing node has no such parameter.
	defaults map[string]value
	// kept are taken from the enclosing node, if it has them, over the node's own.
	kept []string
	// topLevel makes fixed mere defaults: the engine lays a run's own parameters over them.
	topLevel bool
}

func (l *loader) declare(at place, name string) {
	if flow.IsReserved(name) || name == "" || strings.Contains(name, "=") {
		at.fault("", "%q cannot name a parameter", name)
	}
	l.advice.declare(name)
}

func (l *loader) parameters(holder place) *parameters {
	params := &parameters{}
	if !holder.has("params") {
		return params
	}
	params.fixed, params.computed = flow.Params{}, map[string]value{}
	for key, at := range holder.value("params").entries {
		name := key.node.Value
		l.declare(key, name)
		switch given := l.value(at, noSecrets); {
		case given.compute != nil:
			params.computed[name] = given
		case given.fixed == nil:
			params.required = append(params.required, name)
		case !flow.IsReserved(name):
			params.fixed[name] = given.fixed
		}
	}
	return params
}

func (p *parameters) sets(name string) bool {
	return p.fixed[name] != nil || p.computed[name].compute != nil
}

// addDefaults takes in the parameters of a used flow.
func (p *parameters) addDefaults(used *parameters) {
	p.defaults = map[string]value{}
	maps.Copy(p.defaults, used.computed)
	for name, fixed := range used.fixed {
		p.defaults[name] = value{fixed: fixed}
	}
	maps.DeleteFunc(p.defaults, func(name string, _ value) bool { return p.sets(name) })
	p.required = append(p.required, slices.DeleteFunc(used.required, p.sets)...)
}

func (p *parameters) keepCallers(names []string) { p.kept = slices.DeleteFunc(names, p.sets) }

func (p *parameters) apply(node *flow.Node) *flow.Node {
	if len(p.fixed) > 0 {
		node = node.With(p.fixed)
	}
	if len(p.required) > 0 {
		node = node.Require(p.required...)
	}
	if len(p.computed)+len(p.defaults)+len(p.kept) > 0 {
		node = node.WithFunc(p.compute)
	}
	return node
}

// compute gives the node's own expressions the enclosing parameters. A default's
// expression also sees the node's other parameters, as far as they are settled by then.
func (p *parameters) compute(ctx *flow.Context) (flow.Params, error) {
	params, fixedDefaults, computedDefaults := flow.Params{}, map[string]value{}, map[string]value{}
	for _, name := range slices.AppendSeq(slices.Clone(p.kept), maps.Keys(p.defaults)) {
		given, err := ctx.Params().Get(name)
		switch byDefault, hasDefault := p.defaults[name]; {
		case err != nil:
			return nil, err
		case given != nil && !hasDefault:
			params[name] = given
		case given == nil && byDefault.compute != nil:
			computedDefaults[name] = byDefault
		case given == nil && hasDefault:
			fixedDefaults[name] = byDefault
		}
	}
	if err := cmp.Or(evaluate(ctx, p.computed, params), evaluate(ctx, fixedDefaults, params)); err != nil || len(computedDefaults) == 0 {
		return params, err
	}
	settled := flow.Params{}
	maps.Copy(settled, p.fixed)
	maps.Copy(settled, params)
	own, err := settled.Encode()
	if err != nil {
		return nil, err
	}
	layers := layered{own, ctx.Params()}
	if p.topLevel {
		layers = layered{ctx.Params(), own}
	}
	return params, evaluate(flow.NewContext(ctx, ctx.Info, layers, ctx.Data()), computedDefaults, params)
}

func evaluate(ctx *flow.Context, values map[string]value, into flow.Params) (err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if into[name], err = values[name].get(ctx); err != nil {
			return err
		}
	}
	return nil
}

// layered is a source whose upper values hide the lower ones.
type layered struct{ upper, lower flow.Source }

func (l layered) Get(key string) (json.RawMessage, error) {
	if value, err := l.upper.Get(key); value != nil || err != nil {
		return value, err
	}
	return l.lower.Get(key)
}

func (l layered) All() (flow.Data, error) {
	all, err := l.lower.All()
	if err != nil {
		return nil, err
	}
	upper, err := l.upper.All()
	maps.Copy(all, upper)
	return all, err
}
