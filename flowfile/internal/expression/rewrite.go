package expression

import (
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"

	"github.com/sluiceflow/sluice/internal/text"
)

// environment is all that a rewritten expression can reach. No name that a user can type has a space.
type environment struct {
	Read  func(reference int) (any, error) `expr:" read"`
	Spend func(value any) (any, error)     `expr:" spend"`
}

// reference is a fixed path into the context, such as data.rates.path.
type reference struct {
	root string
	// steps are keys and indexes.
	steps []any
	// optional makes a missing value nil instead of an error.
	optional bool
	offset   int
}

func (r *reference) first() (key string, ok bool) {
	if len(r.steps) > 0 {
		key, ok = r.steps[0].(string)
	}
	return key, ok
}

// upTo spells the first steps of the path.
func (r *reference) upTo(steps int) string {
	path := r.root
	for _, step := range r.steps[:steps] {
		if key, ok := step.(string); ok {
			path += "." + key
		} else {
			path += fmt.Sprintf("[%d]", step)
		}
	}
	return path
}

// roots gives the top-level names, with their fields where those are fixed.
func roots() map[string][]string {
	return map[string][]string{
		"params": nil, "data": nil, "file": nil, "event": nil,
		"run":   {"id", "flow", "stage", "attempt", "key", "started", "date"},
		"error": {"stage", "type", "message"},
	}
}

// rewriter turns each reference into a call that decodes only what it names, and
// makes each computed value count towards the expression's cost. It sees children before parents.
type rewriter struct {
	roots      map[string][]string
	references []*reference
	calls      map[ast.Node]*reference
	secrets    []string
	// names holds the identifiers that are neither roots nor called, and declared those of let.
	names    []*ast.IdentifierNode
	declared []string
	mistake  *SyntaxError
}

func newRewriter() *rewriter { return &rewriter{roots: roots(), calls: map[ast.Node]*reference{}} }

// Visit implements [ast.Visitor].
func (r *rewriter) Visit(slot *ast.Node) {
	switch node := (*slot).(type) {
	case *ast.IdentifierNode:
		r.identifier(slot, node)
	case *ast.MemberNode:
		r.member(slot, node)
	case *ast.VariableDeclaratorNode:
		if _, isRoot := r.roots[node.Name]; isRoot {
			r.fault(node.Location().From, "", "let cannot redefine %s", node.Name)
		}
		r.declared = append(r.declared, node.Name)
	case *ast.BinaryNode:
		switch node.Operator {
		case "??":
			r.allowMissing(node.Left)
		case "==", "!=":
			r.allowMissing(node.Left)
			r.allowMissing(node.Right)
		case "+":
			charge(slot)
		}
	case *ast.CallNode:
		r.call(node)
		charge(slot)
	case *ast.PredicateNode:
		charge(&node.Node)
	case *ast.BuiltinNode, *ast.ArrayNode, *ast.MapNode:
		charge(slot)
	}
}

func callTo(name string, argument ast.Node) *ast.CallNode {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: []ast.Node{argument}}
}

func charge(slot *ast.Node) { ast.Patch(slot, callTo(" spend", *slot)) }

func (r *rewriter) identifier(slot *ast.Node, node *ast.IdentifierNode) {
	if _, isRoot := r.roots[node.Value]; !isRoot {
		r.names = append(r.names, node)
		return
	}
	ref := &reference{root: node.Value, offset: node.Location().From}
	ast.Patch(slot, callTo(" read", &ast.IntegerNode{Value: len(r.references)}))
	r.references, r.calls[*slot] = append(r.references, ref), ref
}

func (r *rewriter) member(slot *ast.Node, node *ast.MemberNode) {
	if node.Optional {
		r.allowMissing(node.Node)
	}
	ref := r.calls[node.Node]
	if ref == nil || node.Method {
		return
	}
	switch step := node.Property.(type) {
	case *ast.StringNode:
		ref.steps, *slot = append(ref.steps, step.Value), node.Node
	case *ast.IntegerNode:
		ref.steps, *slot = append(ref.steps, step.Value), node.Node
	}
}

func (r *rewriter) call(node *ast.CallNode) {
	callee, ok := node.Callee.(*ast.IdentifierNode)
	if !ok {
		return
	}
	r.names = slices.DeleteFunc(r.names, func(name *ast.IdentifierNode) bool { return name == callee })
	_, known := builtin.Index[callee.Value]
	switch offset := callee.Location().From; {
	case callee.Value == "now":
		r.fault(offset, "use run.started or run.date", "expressions have no clock")
	case callee.Value == "secret":
		r.secret(offset, node.Arguments)
	case !known:
		r.fault(offset, nearest(callee.Value, append(slices.Clone(builtin.Names), "secret"), ""), "unknown function %s", callee.Value)
	}
}

// secret needs a fixed name, so that every secret is known, and masked, before any stage runs.
func (r *rewriter) secret(offset int, arguments []ast.Node) {
	if len(arguments) == 1 {
		if name, ok := arguments[0].(*ast.StringNode); ok && name.Value != "" {
			r.secrets = append(r.secrets, name.Value)
			return
		}
	}
	r.fault(offset, `write secret("NAME")`, "secret takes one name in quotes")
}

func (r *rewriter) referenceAt(node ast.Node) *reference {
	if chain, ok := node.(*ast.ChainNode); ok {
		node = chain.Node
	}
	return r.calls[node]
}

func (r *rewriter) allowMissing(node ast.Node) {
	if chain, ok := node.(*ast.BinaryNode); ok && chain.Operator == "??" {
		node = chain.Right
	}
	if ref := r.referenceAt(node); ref != nil {
		ref.optional = true
	}
}

func (r *rewriter) fault(offset int, hint, format string, args ...any) {
	if r.mistake == nil {
		r.mistake = &SyntaxError{Offset: offset, Hint: hint, Message: fmt.Sprintf(format, args...)}
	}
}

// finish checks the names, now that the whole expression has been seen.
func (r *rewriter) finish() *SyntaxError {
	names := []string{"params", "data", "file", "event", "run", "error"}
	for _, name := range r.names {
		if slices.Contains(r.declared, name.Value) {
			continue
		}
		hint := nearest(name.Value, names, "an expression reads "+strings.Join(names, ", ")+"; put text in quotes")
		if name.Value == "secrets" || name.Value == "env" {
			hint = `to read the worker's environment, write secret("NAME")`
		}
		r.fault(name.Location().From, hint, "unknown name %s", name.Value)
	}
	for _, ref := range r.references {
		fields := r.roots[ref.root]
		if field, ok := ref.first(); ok && fields != nil && !slices.Contains(fields, field) {
			r.fault(ref.offset, nearest(field, fields, "it has "+strings.Join(fields, ", ")), "%s has no field %s", ref.root, field)
		}
	}
	return r.mistake
}

func nearest(word string, candidates []string, otherwise string) string {
	if candidate, ok := text.Nearest(word, candidates); ok {
		return fmt.Sprintf("did you mean %q?", candidate)
	}
	return otherwise
}
