package flow

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a static binary in an empty image still knows a schedule's time zone

	"github.com/robfig/cron/v3"

	"github.com/sluiceflow/sluice/internal/pattern"
)

// shaper turns nodes into shapes and collects their mistakes.
type shaper struct {
	catalog *Catalog
	flow    string
	// waits gives the index of each wait's route.
	waits map[*Node]int
	// planning is true for a node built at run time, whose code is looked up instead of registered.
	planning bool
	count    int
	mistakes []error
}

func (b *shaper) fault(place string, err error) {
	if err != nil {
		b.mistakes = append(b.mistakes, &Mistake{Place: place, Err: err})
	}
}

func (b *shaper) shape(node *Node, place string, parent *Shape, depth int) *Shape {
	shape := node.shape
	if !b.withinLimits(place, depth) {
		return &shape
	}
	shape.TaskQueue = cmp.Or(shape.TaskQueue, parent.TaskQueue)
	shape.Inline = shape.Inline || parent.Inline && !shape.Once && shape.TaskQueue == ""
	b.fault(place, node.mistake)
	b.fault(place, check(node, &shape))
	b.bind(node.code, b.name(node, place, &shape), &shape)
	if trigger := shape.Trigger; !b.planning && (trigger.File != "" || trigger.Event != "") {
		b.addWait(node, Route{Flow: b.flow, Stage: strings.TrimPrefix(place, b.flow+"/"), File: trigger.File, Event: trigger.Event})
	}

	ids := make(map[string]bool, len(node.children))
	for _, child := range node.children {
		if ids[child.ID()] {
			b.fault(place, fmt.Errorf("two stages have the id %q", child.ID()))
		}
		ids[child.ID()] = true
		childPlace := ChildRef(place, "", &child.shape)
		if node.yieldsPlace() {
			childPlace = place
		}
		built := b.shape(child, childPlace, &shape, depth+1)
		if node.yieldsPlace() && !b.planning {
			built.Ref = cmp.Or(built.Ref, place)
		}
		shape.Children = append(shape.Children, built)
	}
	for _, hook := range slices.Sorted(maps.Keys(node.hooks)) {
		if shape.Hooks == nil {
			shape.Hooks = map[Hook]*Shape{}
		}
		child := node.hooks[hook]
		shape.Hooks[hook] = b.shape(child, ChildRef(place, hook, &child.shape), &shape, depth+1)
	}
	b.addTemplates(node.templates, place, depth)
	return &shape
}

// InParentsPlace gives the only stage of a flow that flow's name in the catalog. A run
// finds code by name, so putting a flow around a node then hides no code from older runs.
func (n *Node) InParentsPlace() *Node { return n.with(func(n *Node) { n.inParentsPlace = true }) }

func (n *Node) yieldsPlace() bool {
	return len(n.children) == 1 && n.children[0].inParentsPlace && len(n.hooks) == 0
}

// name returns the name of a node's own code, which steps aside for a child that takes its place.
func (b *shaper) name(node *Node, place string, shape *Shape) string {
	if b.planning || node.code == nil || !node.yieldsPlace() {
		return place
	}
	shape.Ref = place + "~outer"
	return shape.Ref
}

func (b *shaper) addTemplates(templates []*Node, place string, depth int) {
	if b.planning {
		return
	}
	seen := map[string]int{}
	for _, template := range templates {
		ref := ChildRef(place, "", &template.shape)
		if seen[ref]++; seen[ref] > 1 {
			ref += "~" + strconv.Itoa(seen[ref])
		}
		b.shape(template, ref, &Shape{}, depth+1)
	}
}

func (b *shaper) withinLimits(place string, depth int) bool {
	b.count++
	switch {
	case b.count == MaxStages+1:
		b.fault(cmp.Or(b.flow, place), fmt.Errorf("the flow has more than %d stages", MaxStages))
	case b.count <= MaxStages && depth > MaxDepth:
		b.fault(place, fmt.Errorf("stages are nested more than %d deep", MaxDepth))
	}
	return b.count <= MaxStages && depth <= MaxDepth
}

func (b *shaper) bind(code *Code, place string, shape *Shape) {
	if code == nil {
		return
	}
	shape.HasCancel = code.Cancel != nil
	shape.Funcs = slices.Sorted(maps.Keys(code.Funcs))
	if !b.planning {
		b.catalog.code[place] = code
		b.catalog.refs[code] = cmp.Or(b.catalog.refs[code], place)
	} else if shape.Ref = b.catalog.refs[code]; shape.Ref == "" {
		b.fault(place, errors.New("its functions are not registered, so no other worker could run it; build the stage once, outside the plan, and pass it to Dynamic after the plan"))
	}
}

func (b *shaper) addRoute(route Route) {
	route.Flow = b.flow
	b.catalog.routes = append(b.catalog.routes, route)
}

// addWait keeps one route for a wait that several flows reach. The wait belongs
// to the flow in which it is written, which is the one that holds it least deeply.
func (b *shaper) addWait(node *Node, route Route) {
	index, seen := b.waits[node]
	if !seen {
		b.waits[node] = len(b.catalog.routes)
		b.addRoute(route)
	} else if strings.Count(route.Stage, "/") < strings.Count(b.catalog.routes[index].Stage, "/") {
		b.catalog.routes[index] = route
	}
}

func (b *shaper) addStarts(starts Starts) {
	for _, file := range starts.Files {
		_, err := pattern.Compile(file)
		b.fault(b.flow, err)
		b.addRoute(Route{File: file})
	}
	for _, event := range starts.Events {
		b.fault(b.flow, Arrival{ID: "-", Name: event}.CheckEvent())
		b.addRoute(Route{Event: event})
	}
	if starts.Schedule != nil {
		b.fault(b.flow, starts.Schedule.Check())
		b.catalog.schedules[b.flow] = *starts.Schedule
	}
}

// Check reports what is wrong with the schedule.
func (s Schedule) Check() error {
	if _, err := cron.ParseStandard(s.Cron); err != nil {
		return fmt.Errorf("bad schedule %q: %w", s.Cron, err)
	}
	if _, err := time.LoadLocation(s.TimeZone); err != nil || s.TimeZone == "Local" {
		return fmt.Errorf("unknown time zone %q; use a name such as Europe/Berlin", s.TimeZone)
	}
	if !slices.Contains([]Overlap{"", OverlapAllow, OverlapSkip, OverlapQueue}, s.Overlap) {
		return fmt.Errorf("unknown overlap %q; use allow, skip or queue", s.Overlap)
	}
	return nil
}

var idForm = regexp.MustCompile(`^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.@=+ -]*$`)

// CheckID reports why id cannot name a project, a flow, a stage or a task queue.
func CheckID(id string) error {
	if len(id) > MaxIDLength {
		return fmt.Errorf("the id is longer than %d bytes", MaxIDLength)
	}
	if !idForm.MatchString(id) {
		return fmt.Errorf("bad id %q: use letters, digits, _, - and ., and start with a letter, a digit or _", id)
	}
	return nil
}

func check(node *Node, shape *Shape) error {
	switch {
	case shape.Kind == KindStage && node.code.Execute == nil:
		return errors.New("the stage is nil")
	case shape.Inline && shape.Once:
		return errors.New("an inline stage runs again after a crash, so it cannot be once")
	case shape.Inline && shape.TaskQueue != "":
		return errors.New("an inline stage runs where its flow does, so it cannot have a task queue")
	case shape.Timeout < 0 || shape.Limit < 0 || shape.Retry.Attempts < 0 || shape.Retry.Backoff < 0 || shape.Trigger.For < 0:
		return errors.New("a timeout, duration, limit or retry setting is negative")
	case !slices.Contains([]Strategy{"", CancelOnError, IgnoreOnError}, shape.Strategy):
		return fmt.Errorf("unknown strategy %q", shape.Strategy)
	case shape.Kind == KindWait || shape.Kind == KindStream:
		return cmp.Or(CheckID(shape.ID), checkWait(node))
	}
	return CheckID(shape.ID)
}

func checkWait(node *Node) error {
	trigger := node.shape.Trigger
	notWait := func(child *Node) bool { return child.shape.Kind != KindWait && child.shape.Kind != KindStream }
	switch {
	case trigger.Count < 0 || trigger.Count > MaxCount:
		return fmt.Errorf("a count must be between 1 and %d", MaxCount)
	case trigger.Join != "" && (len(node.children) == 0 || slices.ContainsFunc(node.children, notWait)):
		return fmt.Errorf("%s needs one or more waits, and only waits", trigger.Join)
	case trigger.Join != "" && node.code != nil && node.code.Funcs[FuncCheck] != nil:
		return fmt.Errorf("put the check on one of the waits inside %s", trigger.Join)
	case trigger.File != "":
		_, err := pattern.Compile(trigger.File)
		return err
	case trigger.Event != "" || node.shape.Kind == KindStream:
		return Arrival{ID: "-", Name: trigger.Event}.CheckEvent()
	}
	return nil
}
