package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr"

	"github.com/sluiceflow/sluice/flowfile/internal/secret"
	"github.com/sluiceflow/sluice/internal/text"
)

// functions adds secret, and replaces the built-in functions that would read the
// clock, follow a map's random order, print Go's syntax, round a number or overflow.
// The names with a space are for the rewriter.
func functions() []expr.Option {
	return []expr.Option{
		expr.DisableBuiltin("now"),
		unary("secret", func(name any) (any, error) { return secret.Lookup(fmt.Sprint(name)) }),
		unary("string", func(value any) (any, error) { return asText(value) }),
		unary("fromJSON", fromJSON),
		unary("toJSON", toJSON),
		unary("int", toInt),
		unary("float", toFloat),
		unary("abs", abs),
		expr.Function("min", extreme("min"), new(func(any, ...any) any)),
		expr.Function("max", extreme("max"), new(func(any, ...any) any)),
		unary(" sum", sum),
		unary(" operand", operand),
		expr.Function(" operate", func(arguments ...any) (any, error) { return operate(arguments[0].(string), arguments[1], arguments[2]) }),
		inKeyOrder("keys", func(key, _ any) any { return key }),
		inKeyOrder("values", func(_, value any) any { return value }),
		inKeyOrder("toPairs", func(key, value any) any { return []any{key, value} }),
	}
}

func unary(name string, function func(any) (any, error)) expr.Option {
	return expr.Function(name, func(arguments ...any) (any, error) { return function(arguments[0]) }, new(func(any) any))
}

func inKeyOrder(name string, pick func(key, value any) any) expr.Option {
	return unary(name, func(argument any) (any, error) {
		object := reflect.ValueOf(argument)
		if object.Kind() != reflect.Map {
			return nil, fmt.Errorf("%s takes an object, not %s", name, describe(argument))
		}
		keys := object.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		list := make([]any, len(keys))
		for i, key := range keys {
			list[i] = pick(key.Interface(), object.MapIndex(key).Interface())
		}
		return list, nil
	})
}

func fromJSON(argument any) (any, error) {
	written, _ := argument.(string)
	if !json.Valid([]byte(written)) {
		return nil, fmt.Errorf("fromJSON takes JSON text, not %s", describe(argument))
	}
	value, err := decodeJSON([]byte(written))
	return withNumbers(value), err
}

func toJSON(value any) (any, error) {
	value, err := withTextKeys(value)
	if err != nil {
		return nil, err
	}
	encoded, err := json.MarshalIndent(value, "", "  ")
	return string(encoded), err
}

// withTextKeys makes JSON objects of the maps that groupBy and fromPairs give, whose keys can be anything.
func withTextKeys(value any) (_ any, err error) {
	if list, isList := asList(value).([]any); isList {
		for i, item := range list {
			if list[i], err = withTextKeys(item); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	entries := reflect.ValueOf(value)
	if entries.Kind() != reflect.Map {
		return value, nil
	}
	object := make(map[string]any, entries.Len())
	for key, item := range entries.Seq2() {
		name, err := asText(key.Interface())
		if err != nil {
			return nil, fmt.Errorf("write an object's key: %w", err)
		}
		if _, taken := object[name]; taken {
			return nil, errors.New("two keys of an object are the same as text")
		}
		if object[name], err = withTextKeys(item.Interface()); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func asText(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", errors.New("it has no value; give a default with ??")
	case string:
		return value, nil
	case time.Time:
		return value.Format(time.RFC3339Nano), nil
	case fmt.Stringer:
		return value.String(), nil
	}
	value, err := withTextKeys(value)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(value)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// asList gives any list the type []any, and leaves other values alone.
func asList(value any) any {
	typed := reflect.ValueOf(value)
	if typed.Kind() != reflect.Slice {
		return value
	}
	list := make([]any, typed.Len())
	for i := range list {
		list[i] = typed.Index(i).Interface()
	}
	return list
}

// describe names a value in a message. Text is quoted whole or not at all: half a secret would escape the mask.
func describe(value any) string {
	const longest = 60
	switch value := asList(value).(type) {
	case nil:
		return "null"
	case string:
		if len(value) > longest {
			return "text"
		}
		return "the text " + strconv.Quote(value)
	case []any:
		return fmt.Sprintf("a list of %d", len(value))
	case map[string]any:
		return "an object"
	default:
		return text.Cut(fmt.Sprint(value), longest)
	}
}
