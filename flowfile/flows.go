package flowfile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/pattern"
)

// scope is what a node takes from the nodes around it.
type scope struct {
	// path is the node's place in the catalog.
	path  string
	depth int
	// using lists the flows that are being written out, outermost first.
	using []string
	// ownEnv is the part of env that is written in the innermost of those flows.
	env, ownEnv *variables
	retry       *flow.Retry
	strategy    flow.Strategy
	inline      bool
}

func (s scope) child(id string) scope {
	s.path += "/" + id
	s.depth++
	return s
}

// enter adds the settings that pass down from a flow or a stage.
func (l *loader) enter(s scope, at place, body *bodySpec) scope {
	if len(body.Env) > 0 {
		own := l.variables(at.value("env"))
		s.env, s.ownEnv = &variables{own, s.env}, &variables{own, s.ownEnv}
	}
	if retry := body.Retry; retry != nil {
		retry.oneOf("retry", "attempts")
		if retry.MaxBackoff != 0 && retry.MaxBackoff < retry.Backoff {
			retry.value("max_backoff").fault("", "max_backoff is shorter than backoff")
		}
		s.retry = &flow.Retry{Attempts: retry.Attempts, Backoff: retry.Backoff, MaxBackoff: retry.MaxBackoff}
	}
	if body.Inline != nil {
		if s.inline && !*body.Inline {
			at.key("inline").fault("set inline on the stages that need it instead", "a stage inside an inline group cannot turn it off")
		}
		s.inline = *body.Inline
	}
	s.strategy = cmp.Or(flow.Strategy(body.Strategy), s.strategy)
	return s
}

// placement sets where a node's stages run.
func placement(node *flow.Node, at place, body *bodySpec) *flow.Node {
	if body.Inline != nil && *body.Inline {
		node = node.Inline()
	}
	if body.TaskQueue != "" && at.value("task_queue").check(flow.CheckID(body.TaskQueue)) {
		node = node.TaskQueue(body.TaskQueue)
	}
	return node
}

func withTimeout(node *flow.Node, body *bodySpec) *flow.Node {
	if body.Timeout == 0 {
		return node
	}
	return node.Timeout(body.Timeout)
}

func (l *loader) topFlow(name string, spec *flowSpec) *flow.Node {
	l.places[name] = spec.place
	s := l.enter(scope{path: name, using: []string{name}}, spec.place, &spec.bodySpec)
	spec.oneOf("a flow", "stages")
	params := l.parameters(spec.place)
	l.project.computed[name] = slices.Sorted(maps.Keys(params.computed))
	params.defaults, params.computed, params.topLevel = params.computed, nil, true
	node := params.apply(l.sequence(s, name, &spec.bodySpec))
	node = withTimeout(placement(node, spec.place, &spec.bodySpec), &spec.bodySpec)
	if spec.On != nil {
		node = l.starts(node, spec.On)
	}
	return node
}

// sequence builds a flow from its stages, strategy and hooks.
func (l *loader) sequence(s scope, id string, body *bodySpec) *flow.Node {
	undoBefore := l.advice.undoable
	node := flow.New(id, l.stageList(s, body.Stages)...)
	if body.Strategy != "" {
		node = node.Strategy(flow.Strategy(body.Strategy))
	}
	hooks := body.hooks()
	for _, hook := range flow.Hooks() {
		spec := hooks[hook]
		if spec == nil {
			continue
		}
		l.advice.hook(hook, spec.place, s, l.advice.undoable > undoBefore || body.OnCancel != nil)
		if id := cmp.Or(spec.ID, string(hook)); spec.value("id").check(flow.CheckID(id)) {
			node = node.Hook(hook, l.stage(s.child(string(hook)+":"+id), id, spec))
		}
	}
	if body.OnCancel != nil {
		l.advice.undoable++
	}
	return node
}

func (b *bodySpec) hooks() map[flow.Hook]*stageSpec {
	return map[flow.Hook]*stageSpec{flow.HookError: b.OnError, flow.HookCancel: b.OnCancel, flow.HookCancelError: b.OnCancelError, flow.HookSkip: b.OnSkip}
}

func (l *loader) starts(node *flow.Node, on *startSpec) *flow.Node {
	name := node.ID()
	kinds := on.present("file", "event", "schedule")
	if len(kinds) == 0 {
		on.oneOf("on", "file", "event", "schedule")
		return node
	}
	// What the catalog can still find wrong with the flow itself is that another claims its arrivals.
	l.places[name] = on.value(kinds[0])
	items := on.value("file").items()
	for i, source := range on.File {
		if compiled, err := pattern.Compile(source); items[i].check(err) {
			node = node.OnFile(source)
			l.project.captures[name] = append(l.project.captures[name], compiled.Captures()...)
			l.advice.declare(compiled.Captures()...)
		}
	}
	items = on.value("event").items()
	for i, event := range on.Event {
		if items[i].check(checkEvent(event)) {
			node = node.OnEvent(event)
		}
	}
	if !on.has("schedule") {
		on.refuse("", "applies to a schedule", "timezone", "overlap", "catch_up")
		return node
	}
	cronOK := on.value("schedule").check(flow.Schedule{Cron: on.Schedule}.Check())
	if zoneOK := on.value("timezone").check(checkZone(on.Timezone)); !cronOK || !zoneOK {
		return node
	}
	return node.OnSchedule(flow.Schedule{Cron: on.Schedule, TimeZone: on.Timezone, Overlap: flow.Overlap(on.Overlap), CatchUp: on.CatchUp})
}

func checkEvent(name string) error { return flow.Arrival{ID: "-", Name: name}.CheckEvent() }

func checkZone(name string) error { return flow.Schedule{Cron: "@daily", TimeZone: name}.Check() }

// use writes a flow out under the stage's id. The stage's own keys win over the flow's.
func (l *loader) use(s scope, id string, spec *stageSpec, params *parameters) *flow.Node {
	at := spec.value("use")
	used, goStage := l.flows[spec.Use], l.goStages[spec.Use]
	switch {
	case used != nil && goStage != nil:
		at.fault("rename one of them", "%q is the name of both a flow and a Go stage", spec.Use)
	case goStage != nil:
		return l.useGo(s, id, spec, params)
	case used == nil:
		names := slices.Concat(slices.Sorted(maps.Keys(l.flows)), slices.Sorted(maps.Keys(l.goStages)))
		at.fault(suggest(spec.Use, names), "there is no flow or Go stage %q", spec.Use)
	case slices.Contains(s.using, spec.Use):
		cycle := append(slices.Clone(s.using[slices.Index(s.using, spec.Use):]), spec.Use)
		at.fault("", "use goes round in a cycle: %s", strings.Join(cycle, " -> "))
	case l.spend(at, weight(used.node)):
		return l.useFlow(s, id, spec, params)
	}
	return flow.New(id)
}

func (l *loader) useFlow(s scope, id string, spec *stageSpec, params *parameters) *flow.Node {
	spec.refuse("put it on a stage of that flow", "does not apply to a used flow", stageOnlyKeys()...)
	if !spec.has("for_each") {
		spec.refuse("put it on a stage of that flow", "does not apply to a used flow", "cancel_if_failed")
	}
	used := l.flows[spec.Use]
	s.using, s.ownEnv = append(slices.Clip(s.using), spec.Use), nil
	s = l.enter(s, used.place, &used.bodySpec)
	ownEnv := s.ownEnv
	s = l.enter(s, spec.place, &spec.bodySpec)
	s.ownEnv = ownEnv

	body := used.bodySpec
	body.Strategy = cmp.Or(spec.Strategy, body.Strategy)
	body.OnError, body.OnSkip = cmp.Or(spec.OnError, body.OnError), cmp.Or(spec.OnSkip, body.OnSkip)
	body.OnCancel, body.OnCancelError = cmp.Or(spec.OnCancel, body.OnCancel), cmp.Or(spec.OnCancelError, body.OnCancelError)
	params.addDefaults(l.parameters(used.place))
	return withTimeout(placement(l.sequence(s, id, &body), used.place, &body), &body)
}

// useGo places a Go stage or flow.
func (l *loader) useGo(s scope, id string, spec *stageSpec, params *parameters) *flow.Node {
	spec.refuse("", "does not apply to Go code", append(flowOnlyKeys(), "env")...)
	l.advice.undoable++
	node := l.goStages[spec.Use].As(id)
	shape := l.goShape(spec)
	if shape == nil {
		return flow.New(id)
	}
	if shape.Kind == flow.KindStage {
		node = l.stageSettings(node, l.enter(s, spec.place, &spec.bodySpec), spec, id)
	} else {
		spec.refuse("", "applies to a single stage, and this is a "+shape.Kind, append(stageOnlyKeys(), "retry")...)
	}
	if shape.Has(flow.FuncParams) && len(params.computed) > 0 || shape.Has(flow.FuncIf) && spec.has("if") {
		// A node has one condition and one computation of parameters, and these are taken.
		return flow.New(id, node.InParentsPlace())
	}
	if shape.Kind == flow.KindFlow && !shape.Has(flow.FuncParams) {
		params.keepCallers(slices.Collect(maps.Keys(shape.Params)))
	}
	return node
}

func (l *loader) goShape(spec *stageSpec) *flow.Shape {
	if shape, ok := l.goShapes[spec.Use]; ok {
		return shape
	}
	l.goShapes[spec.Use] = nil
	catalog, err := flow.Compile(flow.New("go", l.goStages[spec.Use]))
	if spec.value("use").check(err) {
		holder, _ := catalog.Shape("go") // it has just been compiled
		l.goShapes[spec.Use] = holder.Children[0]
	}
	return l.goShapes[spec.Use]
}
