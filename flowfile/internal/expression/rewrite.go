package expression

import (
	"encoding/json"
	"fmt"
	"regexp"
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

// rewriter turns each reference into a call that decodes only what it names, hands
// calculations to the functions for numbers, and makes each computed value count towards the
// expression's cost. It sees children before parents, and sees the middle of a < b < c twice.
type rewriter struct {
	source     []rune
	roots      map[string][]string
	references []*reference
	calls      map[ast.Node]*reference
	secrets    []string
	// names holds the identifiers that are neither roots nor called, and declared those of let.
	names    []*ast.IdentifierNode
	declared []string
	mistake  *SyntaxError
}

func newRewriter(source string) *rewriter {
	return &rewriter{source: []rune(source), roots: roots(), calls: map[ast.Node]*reference{}}
}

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
		r.binary(slot, node)
	case *ast.UnaryNode:
		if sign, isSign := map[string]int{"-": -1, "+": 1}[node.Operator]; isSign {
			ast.Patch(slot, callTo(" operate", &ast.StringNode{Value: "*"}, &ast.IntegerNode{Value: sign}, node.Node))
		}
	case *ast.FloatNode:
		if written := string(r.source[node.Location().From:node.Location().To]); plainFraction.MatchString(written) {
			ast.Patch(slot, callTo(" spend", &ast.ConstantNode{Value: withNumbers(json.Number(written))}))
		}
	case *ast.CallNode:
		if !isRewritten(node) {
			r.call(node)
			charge(slot)
		}
	case *ast.PredicateNode:
		charge(&node.Node)
	case *ast.BuiltinNode:
		convertArguments(slot, node)
		charge(slot)
	case *ast.ArrayNode, *ast.MapNode:
		charge(slot)
	}
}

var plainFraction = regexp.MustCompile(`^(0|[1-9][0-9]*)\.[0-9]+$`)

func (r *rewriter) binary(slot *ast.Node, node *ast.BinaryNode) {
	switch node.Operator {
	case "??":
		r.allowMissing(node.Left)
	case "==", "!=":
		r.allowMissing(node.Left)
		r.allowMissing(node.Right)
	case "..":
		node.Left, node.Right = callTo(" operand", node.Left), callTo(" operand", node.Right)
	}
	if slices.Contains(operators, node.Operator) {
		ast.Patch(slot, callTo(" operate", &ast.StringNode{Value: node.Operator}, node.Left, node.Right))
	}
	if node.Operator == "+" {
		charge(slot)
	}
}

// convertArguments converts the numbers that a built-in function calculates with, and not those that it passes on.
func convertArguments(slot *ast.Node, node *ast.BuiltinNode) {
	if len(node.Arguments) == 0 {
		return
	}
	list, rest := node.Arguments[:1], node.Arguments[1:]
	each := []ast.Node{&ast.PredicateNode{Node: callTo(" operand", &ast.PointerNode{})}}
	var operands []ast.Node
	switch node.Name {
	case "ceil", "floor", "round", "log2", "mean", "median", "type":
		operands = node.Arguments
	case "get", "take", "repeat":
		operands = rest
	case "sort":
		ast.Patch(slot, &ast.BuiltinNode{Name: "sortBy", Arguments: slices.Concat(list, each, rest)})
	case "sortBy":
		if key, ok := rest[0].(*ast.PredicateNode); ok {
			key.Node = callTo(" operand", key.Node)
		}
	case "sum":
		ast.Patch(slot, callTo(" sum", &ast.BuiltinNode{Name: "map", Arguments: slices.Concat(node.Arguments, each)[:2]}))
	}
	for i, argument := range operands {
		operands[i] = callTo(" operand", argument)
	}
}

func callTo(name string, arguments ...ast.Node) *ast.CallNode {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: arguments}
}

func isRewritten(call *ast.CallNode) bool {
	callee, ok := call.Callee.(*ast.IdentifierNode)
	return ok && strings.HasPrefix(callee.Value, " ")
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
	var step any
	switch property := node.Property.(type) {
	case *ast.StringNode:
		step = property.Value
	case *ast.IntegerNode:
		step = property.Value
	default:
		node.Property = callTo(" operand", property)
	}
	if ref == nil || node.Method || step == nil {
		return
	}
	if r.calls[node] == nil {
		ref.steps, r.calls[node] = append(ref.steps, step), ref
	}
	*slot = node.Node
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
		if slices.Contains(r.declared, name.Value) || strings.HasPrefix(name.Value, " ") {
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
