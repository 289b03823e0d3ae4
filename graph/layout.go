package graph

import (
	"slices"
	"unicode"
)

// Lengths are in pixels. The font is monospaced, so a text's width is known without measuring it.
const (
	charWidth  = 8
	lineHeight = 17
	padding    = 14
	gap        = 28
	minWidth   = 120
)

type rect struct{ x, y, width, height int }

func (r rect) middle() int { return r.x + r.width/2 }
func (r rect) right() int  { return r.x + r.width }
func (r rect) bottom() int { return r.y + r.height }

// layout gives each box its place. A frame holds its children in a column or a
// row, and its hooks in a column to their right.
type layout map[*box]rect

func layOut(root *box) layout {
	l := layout{}
	l.measure(root)
	l.place(root, padding, padding)
	return l
}

func (l layout) measure(b *box) {
	for _, inner := range slices.Concat(b.children, b.hooks) {
		l.measure(inner)
	}
	size := rect{width: minWidth, height: headHeight(b)}
	for _, line := range b.lines {
		size.width = max(size.width, textWidth(line)+2*padding)
	}
	if b.isFrame() {
		width, height := l.content(b)
		size.width, size.height = max(size.width, width+2*gap), size.height+height+padding
	}
	l[b] = size
}

func headHeight(b *box) int { return len(b.lines)*lineHeight + padding }

func (l layout) content(b *box) (width, height int) {
	width, height = l.extent(b.children, b.sideBySide)
	if hooksWidth, hooksHeight := l.extent(b.hooks, false); len(b.hooks) > 0 {
		width, height = width+gap+hooksWidth, max(height, hooksHeight)
	}
	return width, height
}

func (l layout) extent(boxes []*box, row bool) (width, height int) {
	for i, b := range boxes {
		if space := min(i, 1) * gap; row {
			width, height = width+space+l[b].width, max(height, l[b].height)
		} else {
			width, height = max(width, l[b].width), height+space+l[b].height
		}
	}
	return width, height
}

func (l layout) place(b *box, x, y int) {
	at := l[b]
	at.x, at.y = x, y
	l[b] = at
	width, _ := l.content(b)
	x, y = at.middle()-width/2, y+headHeight(b)
	childrenWidth := l.line(b.children, b.sideBySide, x, y)
	l.line(b.hooks, false, x+childrenWidth+gap, y)
}

// line places boxes in a row or a column, and returns the width that they take.
func (l layout) line(boxes []*box, row bool, x, y int) int {
	width, _ := l.extent(boxes, row)
	for _, b := range boxes {
		if row {
			l.place(b, x, y)
			x += l[b].width + gap
		} else {
			l.place(b, x+width/2-l[b].width/2, y)
			y += l[b].height + gap
		}
	}
	return width
}

func textWidth(s string) (width int) {
	for _, r := range s {
		width += charWidth
		if unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.So) {
			width += charWidth
		}
	}
	return width
}
