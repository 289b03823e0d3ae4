package expression

import (
	"errors"
	"strings"

	"github.com/sluiceflow/sluice/flow"
)

// The marks around an expression in a template.
const (
	Open   = "${{"
	closer = "}}"
)

// Template is text with expressions in it.
type Template []Part

// Part is literal text, or an expression.
type Part struct {
	Literal    string
	Expression *Expression
}

// Parse splits source at each ${{ }}, and hands what is inside to compile.
func Parse(source string, compile func(string) (*Expression, error)) (Template, error) {
	var template Template
	for source != "" {
		literal, rest, found := strings.Cut(source, Open)
		if literal != "" {
			template = append(template, Part{Literal: literal})
		}
		if !found {
			break
		}
		end := closeOf(rest)
		if end < 0 {
			return nil, &SyntaxError{Source: Open, Message: "${{ has no closing }}", Hint: `for the text itself, write ${{ "${{" }}`}
		}
		expression, err := compile(rest[:end])
		if err != nil {
			return nil, err
		}
		template, source = append(template, Part{Expression: expression}), rest[end+len(closer):]
	}
	return template, nil
}

// closeOf finds the }} that is outside the expression's own quotes and braces.
func closeOf(source string) int {
	var quote byte
	for i, depth := 0, 0; i < len(source); i++ {
		switch c := source[i]; {
		case quote != 0 && quote != '`' && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'' || c == '`':
			quote = c
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case strings.HasPrefix(source[i:], closer):
			return i
		}
	}
	return -1
}

// Static returns the text of a template that has no expression.
func (t Template) Static() (string, bool) {
	if len(t) == 0 {
		return "", true
	}
	return t[0].Literal, len(t) == 1 && t[0].Expression == nil
}

// Sole returns the expression of a template that holds nothing else, or nil.
func (t Template) Sole() *Expression {
	if len(t) != 1 {
		return nil
	}
	return t[0].Expression
}

// Text fills the template in.
func (t Template) Text(ctx *flow.Context) (string, error) {
	return t.Fill(ctx, func(_, value string) (string, error) { return value, nil })
}

// Fill is like Text, and passes each value through escape with the text that comes before it.
func (t Template) Fill(ctx *flow.Context, escape func(before, value string) (string, error)) (string, error) {
	var out strings.Builder
	for _, part := range t {
		if out.WriteString(part.Literal); part.Expression == nil {
			continue
		}
		value, err := part.Expression.Text(ctx)
		if err != nil {
			return "", err
		}
		if value, err = escape(out.String(), value); err != nil {
			return "", part.Expression.failure(err)
		}
		if out.WriteString(value); out.Len() > MaxCost*bytesPerCost {
			return "", part.Expression.failure(errors.New("the text around it grows past the limit of 32 MB"))
		}
	}
	return out.String(), nil
}

// Value is like Text, but a template that is one expression keeps its value's type.
func (t Template) Value(ctx *flow.Context) (any, error) {
	sole := t.Sole()
	if sole == nil {
		return t.Text(ctx)
	}
	return sole.Value(ctx)
}
