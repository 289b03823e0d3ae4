package flowfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/sluiceflow/sluice/internal/text"
)

// document is one file of the project, as text.
type document struct {
	name     string
	lines    []string
	findings *findings
}

// place is a node of a document. Every spec embeds the place that it was read from.
type place struct {
	doc  *document
	node *yaml.Node
}

func (p *place) setPlace(at place) { *p = at }

func (p place) to(node *yaml.Node) place { return place{p.doc, node} }

// index finds a key in a mapping's content. A key with no value counts as absent.
func (p place) index(key string) int {
	for i := 0; p.node.Kind == yaml.MappingNode && i < len(p.node.Content); i += 2 {
		if p.node.Content[i].Value == key && !isNull(p.node.Content[i+1]) {
			return i
		}
	}
	return -1
}

func (p place) has(key string) bool { return p.index(key) >= 0 }

// present returns those of keys that the mapping has.
func (p place) present(keys ...string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !p.has(key) })
}

// key is the place of a mapping's key, and value that of its value. For an absent key both are the mapping's.
func (p place) key(key string) place   { return p.entry(key, 0) }
func (p place) value(key string) place { return p.entry(key, 1) }

func (p place) entry(key string, offset int) place {
	if i := p.index(key); i >= 0 {
		return p.to(p.node.Content[i+offset])
	}
	return p
}

// entries yields the keys and values of a mapping, in order.
func (p place) entries(yield func(key, value place) bool) {
	for i := 0; p.node.Kind == yaml.MappingNode && i < len(p.node.Content); i += 2 {
		if !yield(p.to(p.node.Content[i]), p.to(p.node.Content[i+1])) {
			return
		}
	}
}

// items returns the items of a list. A single text stands for a list of one.
func (p place) items() []place {
	if p.node.Kind != yaml.SequenceNode {
		return []place{p}
	}
	items := make([]place, len(p.node.Content))
	for i, item := range p.node.Content {
		items[i] = p.to(item)
	}
	return items
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.doc.name, p.node.Line) }

// fault reports a mistake here, unless one has been reported here already.
func (p place) fault(hint, format string, args ...any) { p.faultIn("", 0, hint, format, args...) }

// faultIn is like fault, and points offset characters into part if the file has that text as it is.
func (p place) faultIn(part string, offset int, hint, format string, args ...any) {
	found := p.doc.findings
	if !found.faulty[p.node] && len(found.problems) < MaxProblems {
		line, column := p.find(part, offset)
		found.problems = append(found.problems, p.doc.problem(line, column, hint, fmt.Sprintf(format, args...)))
	}
	found.faulty[p.node] = true
}

// check reports err, if there is one, and says whether all is well.
func (p place) check(err error) bool {
	if err != nil {
		p.fault("", "%v", err)
	}
	return err == nil
}

// refuse reports each of keys that the mapping has. The reason follows the key's name.
func (p place) refuse(hint, reason string, keys ...string) {
	for _, key := range keys {
		if p.has(key) {
			p.key(key).fault(hint, "%s %s", key, reason)
		}
	}
}

// oneOf returns the one of keys that the mapping has. What it is for is named in the message.
func (p place) oneOf(what string, keys ...string) string {
	present := p.present(keys...)
	if len(present) == 0 {
		p.fault("", "%s needs one of: %s", what, strings.Join(keys, ", "))
		return ""
	}
	p.refuse("keep one of them", "cannot stand beside "+present[0], present[1:]...)
	return present[0]
}

func (p place) warn(hint, format string, args ...any) {
	if found := p.doc.findings; len(found.warnings) < MaxProblems {
		warning := p.doc.problem(p.node.Line, p.node.Column, hint, fmt.Sprintf(format, args...))
		warning.Warning = true
		found.warnings = append(found.warnings, warning)
	}
}

func (p place) find(part string, offset int) (line, column int) {
	first := p.node.Line
	last := min(len(p.doc.lines), first+strings.Count(p.node.Value, "\n")+1)
	for line := max(first, 1); part != "" && line <= last; line++ {
		source, skipped := p.doc.lines[line-1], 0
		for ; line == first && skipped < p.node.Column-1 && source != ""; skipped++ {
			_, size := utf8.DecodeRuneInString(source)
			source = source[size:]
		}
		if before, _, ok := strings.Cut(source, part); ok {
			return line, skipped + utf8.RuneCountInString(before) + offset + 1
		}
	}
	return first, p.node.Column
}

func (d *document) problem(line, column int, hint, message string) Problem {
	problem := Problem{File: d.name, Line: line, Column: column, Message: text.Cut(message, 1000), Hint: text.Cut(hint, 1000)}
	if line >= 1 && line <= len(d.lines) {
		problem.source = d.lines[line-1]
	}
	return problem
}

// findings collects the problems and warnings of all documents.
type findings struct {
	problems, warnings Problems
	// faulty keeps one mistake from being reported again for each alias, use or consequence.
	faulty map[*yaml.Node]bool
}

func sorted(problems Problems) Problems {
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	return problems
}
