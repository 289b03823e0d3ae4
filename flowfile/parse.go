package flowfile

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// nodeWeight is what a node counts towards MaxExpansion, beside its text.
const nodeWeight = 32

// parse returns a source's tree, with aliases and merge keys resolved.
func (l *loader) parse(source Source) (root place, ok bool) {
	l.project.Sources = append(l.project.Sources, source)
	doc := &document{name: filepath.Join(l.shownDir, source.Path), findings: l.findings}
	at := func(line, column int) place { return place{doc, &yaml.Node{Line: line, Column: column}} }
	if l.size += len(source.Content); l.size > MaxSize {
		at(0, 0).fault("", "%v", errTooLarge)
		return root, false
	}
	content, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(source.Content))
	if err != nil {
		at(0, 0).fault("save the file as UTF-8", "%v", err)
		return root, false
	}
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)
	doc.lines = strings.Split(content, "\n")
	for i, line := range doc.lines {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			bad := strings.IndexAny(line, "\x00\uFFFD")
			at(i+1, utf8.RuneCountInString(line[:bad])+1).fault("save the file as UTF-8", "the file is not UTF-8 text")
			return root, false
		}
	}

	trees, err := parseYAML(content)
	if syntax, isSyntax := errors.AsType[*yaml.LoadError](err); isSyntax {
		at(syntax.Mark.Line, syntax.Mark.Column).fault(syntaxHint(doc, syntax), "bad YAML: %s", syntax.Message)
		return root, false
	}
	switch {
	case err != nil:
		at(0, 0).fault("", "bad YAML: %v", err)
		return root, false
	case len(trees) == 0 && (len(l.project.Sources) == 1 || strings.TrimSpace(content) == ""):
		// An editor that is saving leaves a file empty for a moment, and a reload must not drop its flows.
		at(1, 1).fault("`sluice init` shows what a project file holds", "the file is empty")
		return root, false
	case len(trees) == 0:
		return place{doc, &yaml.Node{Kind: yaml.MappingNode, Line: 1, Column: 1}}, true
	case len(trees) > 1:
		place{doc, trees[1]}.fault("remove the --- line, or move the rest to a file and include it", "the file has more than one YAML document")
	}
	root = place{doc, trees[0]}
	return root, l.expand(root, 0)
}

// parseYAML returns the documents that are not empty.
func parseYAML(content string) (trees []*yaml.Node, err error) {
	documents, err := yaml.NewLoader(strings.NewReader(content))
	for err == nil {
		var tree yaml.Node
		if err = documents.Load(&tree); err == nil && len(tree.Content) > 0 && !isNull(tree.Content[0]) {
			trees = append(trees, tree.Content[0])
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return trees, err
}

func syntaxHint(doc *document, syntax *yaml.LoadError) string {
	line := doc.problem(syntax.Mark.Line, 0, "", "").source
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	switch {
	case strings.Contains(indent, "\t"):
		return "indent with spaces, not tabs"
	case strings.Contains(line+doc.problem(syntax.Mark.Line-1, 0, "", "").source, "\u00a0"):
		return "this line or the one above has a no-break space; replace it with a plain one"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	case strings.Contains(line, "${{"):
		return "put a value that holds ${{ }} in quotes"
	case strings.ContainsAny(line, "“”‘’"):
		return "use straight quotes, not typographic ones"
	default:
		return "check the indentation, and put in quotes a value that holds \": \" or starts with one of * & { [ @ % \""
	}
}

// spend counts size towards MaxExpansion, and reports whether there was room.
func (l *loader) spend(at place, size int) bool {
	if l.expansion <= MaxExpansion && l.expansion+size > MaxExpansion {
		at.fault("", "with every alias and use written out, the project is larger than the limit of %d MiB", MaxExpansion>>20)
	}
	l.expansion += size
	return l.expansion <= MaxExpansion
}

func weight(node *yaml.Node) int {
	total := nodeWeight + len(node.Value)
	for _, child := range node.Content {
		total += weight(child)
	}
	return total
}

// expand replaces each alias by its target, and reports whether the result is within the limits.
func (l *loader) expand(at place, depth int) bool {
	node := at.node
	if depth > MaxNesting {
		at.fault("an alias cannot be inside its own anchor", "the YAML is nested more than %d deep", MaxNesting)
		return false
	}
	if !l.spend(at, nodeWeight+len(node.Value)) {
		return false
	}
	if node.Tag == "!" || node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		at.fault("put the value in quotes", "YAML reads a value that starts with ! as a tag")
	}
	for i, child := range node.Content {
		if child.Kind == yaml.AliasNode {
			node.Content[i] = child.Alias
		}
		if !l.expand(at.to(node.Content[i]), depth+1) {
			return false
		}
	}
	if node.Kind == yaml.MappingNode {
		node.Content = merged(at)
	}
	return true
}

// merged returns a mapping's entries, followed by those that << brings in and that it lacks.
func merged(mapping place) []*yaml.Node {
	content := make([]*yaml.Node, 0, len(mapping.node.Content))
	lines := map[string]int{}
	var bases []place
	for key, value := range mapping.entries {
		line, repeated := lines[key.node.Value]
		switch {
		case key.node.Kind != yaml.ScalarNode:
			key.fault("put a value that starts with { in quotes", "a key must be text")
		case key.node.Value == "<<" && isPlain(key.node):
			bases = append(bases, value.items()...)
		case repeated:
			key.fault("", "the key %q is given twice; the first is on line %d", key.node.Value, line)
		default:
			lines[key.node.Value] = key.node.Line
			content = append(content, key.node, value.node)
		}
	}
	for _, base := range bases {
		if base.node.Kind != yaml.MappingNode {
			base.fault("", "<< takes a mapping, or a list of mappings")
		}
		for key, value := range base.entries {
			if _, own := lines[key.node.Value]; !own {
				lines[key.node.Value] = key.node.Line
				content = append(content, key.node, value.node)
			}
		}
	}
	return content
}

// isPlain reports whether node is a scalar whose type YAML leaves to its spelling.
func isPlain(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Style == 0 }

func isNull(node *yaml.Node) bool {
	return isPlain(node) && (node.Value == "" || node.Value == "~" || strings.EqualFold(node.Value, "null"))
}
