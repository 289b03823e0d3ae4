package graph

import (
	"bufio"
	"encoding/xml"
	"io"
	"strings"
)

// SVG writes the diagram as an SVG image that refers to nothing outside itself.
func SVG(w io.Writer, diagram Diagram) error {
	image := &image{printer: printer{bufio.NewWriter(w)}, layout: layOut(diagram.root)}
	whole := image.layout[diagram.root]
	image.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d"`+
		` font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13">`+"\n",
		whole.right()+padding, whole.bottom()+padding)
	image.printf("<title>%s</title>\n", xmlText(diagram.root.lines[0]))
	image.marker("next", lineColour)
	image.marker("undo", undoColour)
	image.box(diagram.root, false)
	path := diagram.undoPath()
	for i := 1; i < len(path); i++ {
		image.undoArrow(image.layout[path[i-1]], image.layout[path[i]])
	}
	image.printf("</svg>\n")
	return image.finish()
}

type image struct {
	printer
	layout layout
}

func (m *image) marker(id, colour string) {
	m.printf(`<marker id="%s" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L8 4L0 8z" fill="%s"/></marker>`+"\n", id, colour)
}

func (m *image) box(b *box, hook bool) {
	at, colours := m.layout[b], b.colours()
	radius := 5
	if b.wait {
		radius = padding + 6
	}
	m.printf(`<rect x="%d" y="%d" width="%d" height="%d" rx="%d" fill="%s" stroke="%s" stroke-width="1.5"%s/>`+"\n",
		at.x, at.y, at.width, at.height, radius, colours.fill, colours.stroke, when(hook, ` stroke-dasharray="5 4"`))
	colour := inkColour
	for i, line := range b.lines {
		m.printf(`<text x="%d" y="%d" text-anchor="middle" fill="%s"%s>%s</text>`+"\n",
			at.middle(), at.y+(i+1)*lineHeight+3, colour, when(i == 0, ` font-weight="bold"`), xmlText(line))
		colour = noteColour
	}
	for i, child := range b.children {
		m.box(child, false)
		if i > 0 && !b.sideBySide {
			from := m.layout[b.children[i-1]]
			m.printf(`<path d="M%d %dV%d" stroke="%s" stroke-width="1.5" marker-end="url(#next)"/>`+"\n", from.middle(), from.bottom(), m.layout[child].y, lineColour)
		}
	}
	for _, inner := range b.hooks {
		m.box(inner, true)
	}
}

// undoArrow runs up the right of the boxes, clear of the centred titles, or across to a box in another column.
func (m *image) undoArrow(from, to rect) {
	const style = `fill="none" stroke="` + undoColour + `" stroke-width="1.5" stroke-dasharray="5 3" marker-end="url(#undo)"`
	if to.bottom() < from.y {
		fromX, toX := from.right()-padding, to.right()-padding
		m.printf(`<path d="M%d %dC%d %d %d %d %d %d" %s/>`+"\n", fromX, from.y, fromX, from.y-gap, toX, to.bottom()+gap, toX, to.bottom(), style)
		return
	}
	fromX, toX := from.right(), to.x
	if to.x < from.x {
		fromX, toX = from.x, to.right()
	}
	m.printf(`<path d="M%d %dL%d %d" %s/>`+"\n", fromX, from.y+padding, toX, to.y+padding, style)
}

func xmlText(s string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(s)) // a Builder never fails
	return out.String()
}
