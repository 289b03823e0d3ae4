package graph

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// Mermaid writes the diagram as a Mermaid flowchart.
func Mermaid(w io.Writer, diagram Diagram) error {
	chart := &chart{printer: printer{bufio.NewWriter(w)}, ids: map[*box]int{}}
	diagram.root.walk(func(b *box) { chart.ids[b] = len(chart.ids) })
	chart.printf("flowchart TB\n")
	chart.box(diagram.root, "  ", false)
	path := diagram.undoPath()
	for i := 1; i < len(path); i++ {
		chart.printf("  n%d -. undo .-> n%d\n", chart.ids[path[i-1]], chart.ids[path[i]])
	}
	return chart.finish()
}

// printer keeps the first error of its writes for the end.
type printer struct{ out *bufio.Writer }

func (p printer) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.out, format, args...) }

func (p printer) finish() error {
	if err := p.out.Flush(); err != nil {
		return fmt.Errorf("write graph: %w", err)
	}
	return nil
}

type chart struct {
	printer
	ids map[*box]int
}

func (c *chart) box(b *box, indent string, hook bool) {
	id := c.ids[b]
	lines := make([]string, len(b.lines))
	for i, line := range b.lines {
		lines[i] = mermaidText(line)
	}
	switch {
	case b.isFrame():
		// Mermaid leaves room for one line above a subgraph.
		c.printf("%ssubgraph n%d[\"%s\"]\n%s  direction TB\n", indent, id, strings.Join(lines, " · "), indent)
		for i, inner := range slices.Concat(b.children, b.hooks) {
			c.box(inner, indent+"  ", i >= len(b.children))
		}
		for i := 1; i < len(b.children) && !b.sideBySide; i++ {
			c.printf("%s  n%d --> n%d\n", indent, c.ids[b.children[i-1]], c.ids[b.children[i]])
		}
		c.printf("%send\n", indent)
	case b.wait:
		c.printf("%sn%d([\"%s\"])\n", indent, id, strings.Join(lines, "<br>"))
	default:
		c.printf("%sn%d[\"%s\"]\n", indent, id, strings.Join(lines, "<br>"))
	}
	colours := b.colours()
	c.printf("%sstyle n%d fill:%s,stroke:%s,color:%s%s\n", indent, id, colours.fill, colours.stroke, inkColour, when(hook, ",stroke-dasharray:5 4"))
}

// mermaidText writes as a character code whatever Mermaid, Markdown or HTML could read as syntax.
func mermaidText(s string) string {
	var out strings.Builder
	afterLetter := false
	for i, r := range s {
		plain := r > unicode.MaxASCII && unicode.IsLetter(r) && r != 'ﬂ' || // Mermaid marks its own codes with that ligature
			r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) ||
			r == ',' || afterLetter && strings.ContainsRune("_-.", r) ||
			r == ' ' && i > 0 && !strings.HasSuffix(s[:i], "direction") // that keyword counts even inside quotes
		if plain {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
		afterLetter = unicode.IsLetter(r)
	}
	return out.String()
}
