package flow

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/internal/pattern"
	"github.com/sluiceflow/sluice/internal/text"
)

// Catalog is a set of flows that has been checked: their shapes, their code and their routes.
type Catalog struct {
	names     []string
	shapes    map[string]*Shape
	schedules map[string]Schedule
	code      map[string]*Code
	refs      map[*Code]string
	routes    []Route
}

// Mistake is a fault in the definition of a flow.
type Mistake struct {
	// Place is the flow's name and the ids down to the node, joined by slashes.
	Place string
	Err   error
}

func (m *Mistake) Error() string { return m.Place + ": " + m.Err.Error() }

func (m *Mistake) Unwrap() error { return m.Err }

// Compile checks top-level flows. Its error joins one [Mistake] for each fault.
func Compile(flows ...*Node) (*Catalog, error) {
	catalog := &Catalog{shapes: map[string]*Shape{}, schedules: map[string]Schedule{}, code: map[string]*Code{}, refs: map[*Code]string{}}
	var mistakes []error
	waits := map[*Node]int{}
	for _, node := range flows {
		name := node.ID()
		builder := &shaper{catalog: catalog, flow: name, waits: waits}
		if node.shape.Kind != KindFlow {
			builder.fault(name, errors.New("only a flow made with New can be registered"))
		}
		if catalog.shapes[name] != nil {
			builder.fault(name, errors.New("two flows have this name"))
		}
		builder.addStarts(node.starts)
		catalog.shapes[name] = builder.shape(node, name, &Shape{}, 0)
		catalog.names = append(catalog.names, name)
		mistakes = append(mistakes, builder.mistakes...)
	}
	if len(mistakes) == 0 {
		mistakes = clashes(catalog.routes)
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	return catalog, nil
}

// Names lists the flows in the order in which they were given.
func (c *Catalog) Names() []string { return slices.Clone(c.names) }

// ErrNoFlow is the error for the name of a flow that is not in the catalog.
var ErrNoFlow = errors.New("no such flow")

// Shape returns a flow's shape, which the caller must not change.
func (c *Catalog) Shape(name string) (*Shape, error) {
	if shape := c.shapes[name]; shape != nil {
		return shape, nil
	}
	if nearest, ok := text.Nearest(name, c.names); ok {
		return nil, fmt.Errorf("%w: %q; did you mean %q?", ErrNoFlow, name, nearest)
	}
	return nil, fmt.Errorf("%w: %q; the flows are: %s", ErrNoFlow, name, strings.Join(c.names, ", "))
}

// Code returns the code with the given name (see [ChildRef]), or nil.
func (c *Catalog) Code(ref string) *Code { return c.code[ref] }

// Routes lists the files and events that the flows expect.
func (c *Catalog) Routes() []Route { return slices.Clone(c.routes) }

// Schedule returns a flow's schedule, if it has one.
func (c *Catalog) Schedule(name string) (Schedule, bool) {
	schedule, ok := c.schedules[name]
	return schedule, ok
}

// TaskQueues lists the task queues that stages ask for.
func (c *Catalog) TaskQueues() []string {
	var queues []string
	for _, name := range c.names {
		c.shapes[name].Walk(func(shape *Shape) {
			if shape.TaskQueue != "" && !slices.Contains(queues, shape.TaskQueue) {
				queues = append(queues, shape.TaskQueue)
			}
		})
	}
	return queues
}

// Plan returns the shape of a node that a dynamic stage built. All code in it must be the catalog's.
func (c *Catalog) Plan(node *Node) (*Shape, error) {
	builder := &shaper{catalog: c, planning: true}
	shape := builder.shape(node, node.ID(), &Shape{}, 0)
	return shape, errors.Join(builder.mistakes...)
}

// clashes finds the arrivals that could go two ways.
func clashes(routes []Route) (mistakes []error) {
	// Many waits of one flow can share a pattern, and one of them speaks for all.
	seen := map[Route]bool{}
	var distinct []Route
	var patterns []*pattern.Pattern
	for _, route := range routes {
		key := route
		if key.Stage != "" {
			key.Stage = "*"
		}
		if seen[key] {
			continue
		}
		seen[key] = true
		compiled, _ := pattern.Compile(route.File) // nil for an event; a file's was checked with its node
		for i, other := range distinct {
			if err := clash(other, route, patterns[i], compiled); err != nil {
				mistakes = append(mistakes, &Mistake{Place: route.place(), Err: err})
				break
			}
		}
		distinct, patterns = append(distinct, route), append(patterns, compiled)
	}
	return mistakes
}

func clash(a, b Route, patternA, patternB *pattern.Pattern) error {
	if a.Event != "" && a.Event == b.Event && a.Flow != b.Flow && a.Stage == "" && b.Stage == "" {
		return fmt.Errorf("flows %s and %s both start on the event %q, and an event has one consumer", a.Flow, b.Flow, a.Event)
	}
	if a.File == "" || b.File == "" || a.Flow == b.Flow {
		return nil
	}
	if example, ok := pattern.Overlap(patternA, patternB); ok {
		return fmt.Errorf("flows %s (%q) and %s (%q) can both claim a file such as %q; make the patterns differ", a.Flow, a.File, b.Flow, b.File, example)
	}
	return nil
}

func (r Route) place() string { return strings.TrimSuffix(r.Flow+"/"+r.Stage, "/") }
