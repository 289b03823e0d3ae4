package flowfile

import (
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

func (p *parameters) compute(ctx *flow.Context) (flow.Params, error) {
	params, due := flow.Params{}, map[string]value{}
	maps.Copy(due, p.computed)
	for _, name := range slices.AppendSeq(slices.Clone(p.kept), maps.Keys(p.defaults)) {
		given, err := ctx.Params().Get(name)
		if err != nil {
			return nil, err
		}
		byDefault, hasDefault := p.defaults[name]
		if given == nil && hasDefault {
			due[name] = byDefault
		} else if given != nil && !hasDefault {
			params[name] = given
		}
	}
	for _, name := range slices.Sorted(maps.Keys(due)) {
		computed, err := due[name].get(ctx)
		if err != nil {
			return nil, err
		}
		params[name] = computed
	}
	return params, nil
}
