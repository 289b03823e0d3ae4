package flowfile

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/sluiceflow/sluice/flow"
)

// bodyID is the id that the flow package gives to the body of a for_each or a stream.
const bodyID = "body"

func stageOnlyKeys() []string { return []string{"recover", "cancel", "once"} }

func flowOnlyKeys() []string {
	return []string{"strategy", "on_error", "on_cancel", "on_cancel_error", "on_skip"}
}

// siblings holds the places of the ids in one list.
type siblings map[string]place

// admit reports whether the item at a place has a good id that is new to the list.
func (s siblings) admit(at place, id string) bool {
	if !at.has("id") {
		at.fault("", "this has no id")
		return false
	}
	if first, repeated := s[id]; repeated {
		at.value("id").fault("", "two stages have the id %q; the first is at %s", id, first)
		return false
	}
	s[id] = at
	return at.value("id").check(flow.CheckID(id))
}

func (l *loader) stageList(s scope, specs []*stageSpec) []flow.Stage {
	ids := siblings{}
	stages := make([]flow.Stage, 0, len(specs))
	for _, spec := range specs {
		if ids.admit(spec.place, spec.ID) {
			stages = append(stages, l.stage(s.child(spec.ID), spec.ID, spec))
		} else {
			l.stage(s.child("?"), "?", spec) // for its other problems
		}
	}
	return stages
}

// admit counts a node, and reports whether it is within the limits.
func (l *loader) admit(s scope, at place) bool {
	l.places[s.path] = at
	if l.stages++; l.stages == flow.MaxStages+1 {
		at.fault("", "with every use written out, the project has more than %d stages", flow.MaxStages)
	} else if s.depth > flow.MaxDepth {
		at.fault("", "stages are nested more than %d deep", flow.MaxDepth)
	}
	return l.stages <= flow.MaxStages && s.depth <= flow.MaxDepth
}

func (l *loader) stage(s scope, id string, spec *stageSpec) *flow.Node {
	if !l.admit(s, spec.place) {
		return flow.New(id)
	}
	kind := spec.kind()
	spec.checkKeys(kind)
	var node *flow.Node
	if spec.has("for_each") {
		node = l.forEach(s, id, kind, spec)
	} else {
		node = l.conditional(withTimeout(l.single(s, id, kind, spec), &spec.bodySpec), spec)
	}
	node = placement(node, spec.place, &spec.bodySpec)
	if kind == "wait" && !spec.has("for_each") {
		return l.shared(node, spec.Wait)
	}
	return node
}

func (spec *stageSpec) kind() string {
	if spec.Wait != nil && spec.Wait.has("stream") {
		return spec.oneOf("a stage", "wait", "run", "http", "parallel", "use")
	}
	return spec.oneOf("a stage", "run", "http", "wait", "parallel", "stages", "use")
}

// checkKeys reports the keys that would have no effect on a stage of this kind.
func (spec *stageSpec) checkKeys(kind string) {
	loop, action := spec.has("for_each"), kind == "run" || kind == "http"
	if kind == "" {
		return
	}
	if !loop {
		spec.refuse("", "applies to for_each", "as")
	}
	if !loop && kind != "parallel" {
		spec.refuse("", "applies to parallel and for_each", "limit", "fail_fast")
	}
	if loop && kind == "parallel" && spec.Limit == 1 {
		spec.key("limit").fault("to limit the branches, put the parallel inside stages; items run one at a time without a limit",
			"limit counts the items of for_each, so 1 has no effect on the branches")
	}
	if kind != "stages" && kind != "use" {
		spec.refuse("put this stage inside one that has stages", "applies to a flow", flowOnlyKeys()...)
	}
	if !action && kind != "use" {
		spec.refuse("put it on a stage inside, or use the on_cancel hook", "applies to run and http", stageOnlyKeys()...)
	}
	if !action && !loop && kind != "parallel" && kind != "use" {
		spec.refuse("", "applies to run, http, parallel and for_each", "cancel_if_failed")
	}
	if kind == "wait" && !spec.has("stages") {
		spec.refuse("", "does not apply to a wait", "retry")
	}
	if kind == "wait" && spec.Wait.has("timeout") {
		spec.refuse("keep one of them", "is also given inside wait", "timeout")
	}
}

// single builds one run of a stage, with its parameters.
func (l *loader) single(outer scope, id, kind string, spec *stageSpec) *flow.Node {
	params := l.parameters(spec.place)
	if kind == "use" {
		return params.apply(l.use(outer, id, spec, params))
	}
	node, s := flow.New(id), l.enter(outer, spec.place, &spec.bodySpec)
	switch kind {
	case "run", "http":
		execute := l.action(s, &actionSpec{place: spec.place, Run: spec.Run, HTTP: spec.HTTP}, id)
		node = l.stageSettings(flow.Func(id, execute), s, spec, id)
	case "wait":
		node = l.wait(s, id, spec.Wait, waitHolder{spec.place, spec.Stages})
	case "stages":
		node = l.sequence(s, id, &spec.bodySpec)
	case "parallel":
		if node = flow.Parallel(id, l.stageList(s, spec.Parallel)...); !spec.has("for_each") {
			node = groupSettings(node, spec)
		} else if spec.FailFast {
			node = node.FailFast() // the loop has it too, for the other items
		}
	}
	return params.apply(node)
}

func (l *loader) stageSettings(node *flow.Node, s scope, spec *stageSpec, id string) *flow.Node {
	if s.retry != nil {
		node = node.Retry(*s.retry)
	}
	if spec.Once {
		node = node.Once()
	}
	if spec.Recover != nil {
		node = node.OnRecover(l.action(s, spec.Recover, id))
	}
	if spec.Cancel != nil {
		// The response to a cancel would replace the one that it undoes, so it is not kept.
		node = node.OnCancel(l.action(s, spec.Cancel, ""))
		l.advice.undoable++
	}
	if spec.CancelIfFailed != nil {
		undo := *spec.CancelIfFailed
		node = node.CancelIfFailed(func(*flow.Context) bool { return undo })
	}
	return node
}

func groupSettings(node *flow.Node, spec *stageSpec) *flow.Node {
	if spec.Limit > 0 {
		node = node.Limit(spec.Limit)
	}
	if spec.FailFast {
		node = node.FailFast()
	}
	if spec.CancelIfFailed != nil && !*spec.CancelIfFailed && spec.Run == nil && spec.HTTP == nil {
		node = node.KeepIfFailed()
	}
	return node
}

func (l *loader) conditional(node *flow.Node, spec *stageSpec) *flow.Node {
	if !spec.has("if") {
		return node
	}
	return node.If(l.expression(spec.value("if")).Bool)
}

func (l *loader) forEach(s scope, id, kind string, spec *stageSpec) *flow.Node {
	item := cmp.Or(spec.As, "item")
	l.declare(spec.value("as"), item)
	// A condition that reads the item can only be meant for each item.
	eachIf := spec.has("if") && slices.Contains(l.expression(spec.value("if")).Params(), item)
	eachTimeout := kind == "run" || kind == "http" || kind == "wait"

	var body []flow.Stage
	if s = s.child(bodyID); kind == "stages" && !eachIf && len(spec.present(append(flowOnlyKeys(), "params")...)) == 0 {
		body = l.stageList(l.enter(s, spec.place, &spec.bodySpec), spec.Stages)
	} else {
		// A group's stages have the same names with and without this node around them, so that a retry finds them after an edit.
		inner, isGroup := s.child(id), kind == "stages" || kind == "parallel" || kind == "use" && l.flows[spec.Use] != nil
		if isGroup {
			inner.path = s.path
		}
		each := l.single(inner, id, kind, spec)
		if isGroup {
			each = each.InParentsPlace()
		}
		if eachTimeout {
			each = withTimeout(each, &spec.bodySpec)
		}
		if eachIf {
			each = l.conditional(each, spec)
		}
		if kind == "wait" {
			each = l.shared(each, spec.Wait)
		}
		body = []flow.Stage{each}
	}
	node := groupSettings(flow.ForEach(id, l.items(spec.value("for_each")), flow.Param[any](item), body...), spec)
	if !eachTimeout {
		node = withTimeout(node, &spec.bodySpec)
	}
	if !eachIf {
		node = l.conditional(node, spec)
	}
	return node
}

func (l *loader) items(at place) func(*flow.Context) ([]any, error) {
	if at.node.Kind != yaml.SequenceNode {
		expect(at, "for_each", yaml.ScalarNode)
		return l.expression(at).List
	}
	list := l.value(at, noSecrets)
	return func(ctx *flow.Context) ([]any, error) {
		items, err := list.get(ctx)
		typed, _ := items.([]any)
		return typed, err
	}
}
