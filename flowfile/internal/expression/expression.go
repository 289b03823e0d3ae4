// Package expression compiles and evaluates a project file's expressions and ${{ }} templates.
package expression

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
)

// MaxLength is the length of the longest expression, in bytes.
const MaxLength = 4096

// Expression is a compiled expression. It is safe for concurrent use.
type Expression struct {
	source string
	// program is nil when the expression is one reference, whose value is then passed on untouched.
	program    *vm.Program
	references []*reference
	secrets    []string
}

// SyntaxError is a mistake in an expression.
type SyntaxError struct {
	Source string
	// Offset counts characters from the start of Source.
	Offset        int
	Message, Hint string
}

func (e *SyntaxError) Error() string { return "bad expression: " + e.Message }

// Compile checks an expression. Its error is a [*SyntaxError].
func Compile(source string) (*Expression, error) {
	source = strings.TrimSpace(source)
	if source == "" || len(source) > MaxLength {
		return nil, &SyntaxError{Message: fmt.Sprintf("it must be 1 to %d bytes long", MaxLength)}
	}
	if ref := plainReference(source); ref != nil {
		return &Expression{source: source, references: []*reference{ref}}, nil
	}
	rewriter := newRewriter(source)
	program, err := expr.Compile(source, append(functions(), expr.Env(environment{}), expr.Optimize(false), expr.Patch(rewriter))...)
	mistake := rewriter.finish()
	if located, ok := errors.AsType[*file.Error](err); ok && mistake == nil {
		mistake = &SyntaxError{Offset: located.From, Message: located.Message}
	} else if err != nil && mistake == nil {
		mistake = &SyntaxError{Message: err.Error()}
	}
	if mistake != nil {
		mistake.Source = source
		return nil, mistake
	}
	e := &Expression{source: source, references: rewriter.references, secrets: rewriter.secrets}
	if rewriter.referenceAt(program.Node()) == nil {
		e.program = program
	}
	return e, nil
}

// plainReference spares the commonest expression, such as data.batch, the cost of the compiler.
func plainReference(source string) *reference {
	if strings.ContainsAny(source, " (") {
		return nil
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return nil
	}
	rewriter := newRewriter(source)
	if ast.Walk(&tree.Node, rewriter); rewriter.finish() != nil {
		return nil
	}
	return rewriter.referenceAt(tree.Node)
}

// Secrets lists the secrets that the expression names.
func (e *Expression) Secrets() []string { return slices.Clone(e.secrets) }

// Params lists the parameters that the expression names.
func (e *Expression) Params() []string {
	var names []string
	for _, ref := range e.references {
		if name, ok := ref.first(); ok && ref.root == "params" {
			names = append(names, name)
		}
	}
	return names
}

// Value evaluates the expression.
func (e *Expression) Value(ctx *flow.Context) (any, error) {
	run := newEvaluation(ctx, e.references)
	if e.program == nil {
		return run.lookUp(e.references[0])
	}
	value, err := expr.Run(e.program, environment{Read: run.read, Spend: run.spend})
	if located, ok := errors.AsType[*file.Error](err); ok {
		err = cmp.Or(located.Prev, errors.New(located.Message))
	}
	if err == nil {
		value, err = withTextKeys(value)
	}
	return value, e.failure(err)
}

// Text evaluates the expression to text. A list or an object is written as JSON.
func (e *Expression) Text(ctx *flow.Context) (string, error) {
	value, err := e.Value(ctx)
	if err != nil {
		return "", err
	}
	written, err := asText(value)
	return written, e.failure(err)
}

// Bool evaluates a condition.
func (e *Expression) Bool(ctx *flow.Context) (bool, error) {
	return typed[bool](e, ctx, "true or false")
}

// List evaluates the expression to a list.
func (e *Expression) List(ctx *flow.Context) ([]any, error) { return typed[[]any](e, ctx, "a list") }

func typed[T any](e *Expression, ctx *flow.Context, want string) (result T, err error) {
	value, err := e.Value(ctx)
	if err != nil {
		return result, err
	}
	result, ok := asList(value).(T)
	if !ok {
		return result, e.failure(fmt.Errorf("it must give %s, not %s", want, describe(value)))
	}
	return result, nil
}

func (e *Expression) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("evaluate `%s`: %w", text.Cut(e.source, 200), err)
}
