package flowfile

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile/internal/expression"
)

// secrecy says whether an expression may read secrets. It may only where its value is not recorded.
type secrecy bool

const (
	noSecrets   secrecy = false
	withSecrets secrecy = true
)

// compiler returns a function that compiles the expressions written at a place.
func (l *loader) compiler(at place, secrets secrecy) func(string) (*expression.Expression, error) {
	return func(source string) (compiled *expression.Expression, err error) {
		if compiled = l.expressions[source]; compiled == nil {
			if compiled, err = expression.Compile(source); err != nil {
				return nil, err
			}
			l.expressions[source] = compiled
			l.runtime.secrets = append(l.runtime.secrets, compiled.Secrets()...)
		}
		if secrets == noSecrets && len(compiled.Secrets()) > 0 {
			return nil, &expression.SyntaxError{Source: "secret", Message: "a secret here would be recorded in the run's history", Hint: "secrets can stand in env, in a list of arguments and in http"}
		}
		l.advice.read(at, compiled.Params())
		return compiled, nil
	}
}

func (p place) checkExpression(err error) bool {
	if syntax, ok := errors.AsType[*expression.SyntaxError](err); ok {
		p.faultIn(syntax.Source, syntax.Offset, syntax.Hint, "%v", err)
	}
	return p.check(err)
}

func (l *loader) template(at place, secrets secrecy) expression.Template {
	template, err := expression.Parse(at.node.Value, l.compiler(at, secrets))
	at.checkExpression(err)
	return template
}

// expression reads a key that is an expression by itself, with or without ${{ }} around it.
func (l *loader) expression(at place) *expression.Expression {
	source, compile := strings.TrimSpace(at.node.Value), l.compiler(at, noSecrets)
	if !strings.Contains(source, expression.Open) {
		if compiled, err := compile(source); at.checkExpression(err) {
			return compiled
		}
	} else if template, err := expression.Parse(source, compile); at.checkExpression(err) && template.Sole() != nil {
		return template.Sole()
	}
	at.fault("leave out ${{ and }}", "this must be one expression, with no text around it")
	return &expression.Expression{}
}

// templates is a mapping of texts.
type templates map[string]expression.Template

func (l *loader) templates(at place, secrets secrecy) templates {
	all := templates{}
	for key, value := range at.entries {
		if isNull(value.node) {
			key.fault(`for empty text, write ""`, "%s has no value", key.node.Value)
		}
		all[key.node.Value] = l.template(value, secrets)
	}
	return all
}

func (t templates) fill(ctx *flow.Context) (map[string]string, error) {
	filled := make(map[string]string, len(t))
	for _, name := range slices.Sorted(maps.Keys(t)) {
		value, err := t[name].Text(ctx)
		if err != nil {
			return nil, err
		}
		filled[name] = value
	}
	return filled, nil
}

// value is a JSON value that is either fixed or computed from the context.
type value struct {
	fixed   any
	compute flow.Computation
}

func (v value) get(ctx *flow.Context) (any, error) {
	if v.compute == nil {
		return v.fixed, nil
	}
	return v.compute(ctx)
}

// composite is fixed if all of its parts are.
func composite(parts []value, assemble func([]any) any) value {
	compute := func(ctx *flow.Context) (_ any, err error) {
		values := make([]any, len(parts))
		for i, part := range parts {
			if values[i], err = part.get(ctx); err != nil {
				return nil, err
			}
		}
		return assemble(values), nil
	}
	if slices.ContainsFunc(parts, func(part value) bool { return part.compute != nil }) {
		return value{compute: compute}
	}
	fixed, _ := compute(nil) // only a computed part reads the context or fails
	return value{fixed: fixed}
}

func (l *loader) value(at place, secrets secrecy) value {
	var parts []value
	switch at.node.Kind {
	case yaml.SequenceNode:
		for _, item := range at.items() {
			parts = append(parts, l.value(item, secrets))
		}
		return composite(parts, func(items []any) any { return items })
	case yaml.MappingNode:
		var keys []string
		for key, item := range at.entries {
			if strings.Contains(key.node.Value, expression.Open) {
				key.fault(`compute the whole object: ${{ {(params.key): 1} }}`, "a key cannot hold ${{ }}")
			}
			keys, parts = append(keys, key.node.Value), append(parts, l.value(item, secrets))
		}
		return composite(parts, func(items []any) any {
			object := make(map[string]any, len(keys))
			for i, key := range keys {
				object[key] = items[i]
			}
			return object
		})
	}
	if strings.Contains(at.node.Value, expression.Open) {
		return value{compute: l.template(at, secrets).Value}
	}
	return value{fixed: literal(at.node)}
}

var decimal = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?$`)

// literal gives a scalar a type only where JSON spells the value the same way.
// So 0301, 1e3, 0x1F, 2027-03-01 and no stay text, and 1.10 keeps its zero.
func literal(node *yaml.Node) any {
	switch written := node.Value; {
	case !isPlain(node):
		return written
	case isNull(node):
		return nil
	case strings.EqualFold(written, "true"), strings.EqualFold(written, "false"):
		return strings.EqualFold(written, "true")
	case decimal.MatchString(written):
		return json.Number(written)
	default:
		return written
	}
}
