// Package graph draws a flow or a run, as Mermaid text or as SVG.
package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
)

const maxLabel = 64

// Diagram is a flow or a run, ready to be drawn by [Mermaid] or [SVG].
type Diagram struct{ root *box }

// box is a stage, or a frame around other boxes.
type box struct {
	// lines holds the title and then the notes under it.
	lines []string
	// status is empty in the diagram of a flow.
	status flow.Status
	// failed marks the stage that a failure came from, even once it is undone.
	failed     bool
	wait       bool
	sideBySide bool
	// undone is the box's place in the order of undo, from 1.
	undone   int
	children []*box
	hooks    []*box
}

func newBox(title, kind string) *box {
	return &box{
		lines:      []string{label(title)},
		wait:       kind == flow.KindWait || kind == flow.KindStream,
		sideBySide: kind == flow.KindParallel || kind == flow.KindWait,
	}
}

// note adds a line made of those parts that are not empty.
func (b *box) note(parts ...string) {
	if parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" }); len(parts) > 0 {
		b.lines = append(b.lines, label(strings.Join(parts, ", ")))
	}
}

func label(s string) string {
	first, _, _ := strings.Cut(s, "\n")
	return text.Line(text.Cut(first, maxLabel))
}

func (b *box) isFrame() bool { return len(b.children)+len(b.hooks) > 0 }

func (b *box) walk(visit func(*box)) {
	visit(b)
	for _, inner := range slices.Concat(b.children, b.hooks) {
		inner.walk(visit)
	}
}

// undoPath lists the boxes that were undone, in that order.
func (d Diagram) undoPath() (path []*box) {
	d.root.walk(func(b *box) {
		if b.undone > 0 {
			path = append(path, b)
		}
	})
	slices.SortStableFunc(path, func(a, b *box) int { return cmp.Compare(a.undone, b.undone) })
	return path
}

// OfFlow returns the diagram of a flow's definition.
func OfFlow(shape *flow.Shape) Diagram { return Diagram{root: ofShape(shape, "")} }

func ofShape(shape *flow.Shape, hook flow.Hook) *box {
	b := newBox(title(shape.ID, hook), shape.Kind)
	b.note(describe(shape))
	b.note(when(shape.Has(flow.FuncIf), "conditional"), when(shape.HasCancel, "has undo"), string(shape.Strategy),
		when(shape.Limit > 0, fmt.Sprintf("%d at a time", shape.Limit)), when(shape.FailFast, "fail fast"),
		when(shape.Timeout > 0, "timeout "+shape.Timeout.String()))
	children := shape.Children
	if (shape.Kind == flow.KindForEach || shape.Kind == flow.KindStream) && len(children) == 1 {
		children = children[0].Children // the body has no name of its own
	}
	for _, child := range children {
		b.children = append(b.children, ofShape(child, ""))
	}
	for _, hook := range flow.Hooks() {
		if node := shape.Hooks[hook]; node != nil {
			b.hooks = append(b.hooks, ofShape(node, hook))
		}
	}
	return b
}

func describe(shape *flow.Shape) string {
	trigger := shape.Trigger
	switch {
	case shape.Kind == flow.KindForEach:
		return "for each " + shape.Item
	case shape.Kind == flow.KindStream:
		return "stream of " + trigger.Event
	case shape.Kind != flow.KindWait:
		return kindNote(shape.Kind)
	case trigger.Join != "":
		return "wait for " + string(trigger.Join)
	case trigger.File != "":
		return "wait for " + counted(trigger.Count, "file") + " " + trigger.File
	case trigger.Event != "":
		return "wait for " + counted(trigger.Count, "event") + " " + trigger.Event
	case shape.Has(flow.FuncTime):
		return "wait until a set time"
	default:
		return "wait " + trigger.For.String()
	}
}

// kindNote names the kinds that the drawing alone does not tell apart.
func kindNote(kind string) string { return when(kind != flow.KindStage && kind != flow.KindFlow, kind) }

func title(id string, hook flow.Hook) string {
	return when(hook != "" && string(hook) != id, string(hook)+": ") + id
}

func counted(count int, noun string) string {
	if count > 1 {
		return fmt.Sprintf("%d %ss", count, noun)
	}
	return noun
}

func when(holds bool, s string) string {
	if holds {
		return s
	}
	return ""
}
