package expression

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"
)

// A number that an int or a float64 would spell differently stays a json.Number
// while it is passed on, and is converted only where it is calculated with.

var errOverflow = errors.New("the result is too large for a 64-bit integer; use float() if it may be rounded")

// withNumbers converts the numbers that lose nothing by it.
func withNumbers(value any) any {
	return mapNumbers(value, func(number json.Number) any {
		converted := convert(number)
		if spelled, _ := json.Marshal(converted); string(spelled) != string(number) {
			return number
		}
		return converted
	})
}

// convert returns an int or a float64, or the number itself if it is too large for its kind.
func convert(number json.Number) any {
	if whole, err := number.Int64(); err == nil {
		return int(whole)
	}
	if fraction, err := number.Float64(); err == nil && strings.ContainsAny(string(number), ".eE") {
		return fraction
	}
	return number
}

// mapNumbers returns a copy of a JSON value with each json.Number changed.
func mapNumbers(value any, change func(json.Number) any) any {
	switch value := value.(type) {
	case json.Number:
		return change(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = mapNumbers(item, change)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, item := range value {
			object[key] = mapNumbers(item, change)
		}
		return object
	}
	return value
}

// operand makes all numbers in a value fit for calculating.
func operand(value any) (_ any, err error) {
	value = mapNumbers(value, func(number json.Number) any {
		converted := convert(number)
		if converted == any(number) {
			err = fmt.Errorf("%s is too large to calculate with; use float() if it may be rounded", describe(number))
		}
		return converted
	})
	return value, err
}

func equal(a, b any) bool {
	if a != nil && b != nil {
		a, b = mapNumbers(a, convert), mapNumbers(b, convert)
	}
	return runtime.Equal(a, b)
}

// operators are those that operate stands in for.
var operators = []string{"==", "!=", "in", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "**", "^"}

func operate(operator string, a, b any) (any, error) {
	switch operator {
	case "==", "!=":
		return equal(a, b) == (operator == "=="), nil
	case "in":
		if list, isList := asList(b).([]any); isList {
			return slices.ContainsFunc(list, func(item any) bool { return equal(a, item) }), nil
		}
		return runtime.In(a, b), nil
	}
	a, errA := operand(a)
	b, errB := operand(b)
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	if (operator == "/" || operator == "%") && runtime.Equal(b, 0) {
		return nil, errors.New("it divides by zero")
	}
	switch operator {
	case "<":
		return runtime.Less(a, b), nil
	case "<=":
		return runtime.LessOrEqual(a, b), nil
	case ">":
		return runtime.More(a, b), nil
	case ">=":
		return runtime.MoreOrEqual(a, b), nil
	case "+":
		return checked(a, b, runtime.Add, (*big.Int).Add)
	case "-":
		return checked(a, b, runtime.Subtract, (*big.Int).Sub)
	case "*":
		return checked(a, b, runtime.Multiply, (*big.Int).Mul)
	case "/":
		return finite(runtime.Divide(a, b))
	case "%":
		return runtime.Modulo(a, b), nil
	default:
		return finite(runtime.Exponent(a, b))
	}
}

// checked calculates two whole numbers exactly, so that the result cannot wrap round.
func checked(a, b any, usual func(a, b any) any, exact func(result, a, b *big.Int) *big.Int) (any, error) {
	x, xWhole := a.(int)
	y, yWhole := b.(int)
	if xWhole && yWhole && !exact(new(big.Int), big.NewInt(int64(x)), big.NewInt(int64(y))).IsInt64() {
		return nil, errOverflow
	}
	return finite(usual(a, b))
}

func finite(value any) (any, error) {
	if fraction, ok := value.(float64); ok && (math.IsInf(fraction, 0) || math.IsNaN(fraction)) {
		return nil, errors.New("the result is not a finite number")
	}
	return value, nil
}

func sum(items any) (total any, err error) {
	total = 0
	for _, item := range items.([]any) {
		if total, err = operate("+", total, item); err != nil {
			return nil, err
		}
	}
	return total, nil
}

func toInt(value any) (any, error) {
	value, err := operand(value)
	if err != nil {
		return nil, err
	}
	if fraction, ok := value.(float64); ok && (fraction >= math.MaxInt64 || fraction < math.MinInt64) {
		return nil, errOverflow
	}
	return builtin.Int(value), nil
}

func toFloat(value any) (any, error) {
	if number, ok := value.(json.Number); ok {
		value = string(number)
	}
	return finite(builtin.Float(value))
}

func abs(value any) (any, error) {
	value, err := operand(value)
	if err != nil {
		return nil, err
	} else if value == any(math.MinInt64) {
		return nil, errOverflow
	}
	return builtin.Abs(value), nil
}

// extreme returns min or max, which give the number that they pick as it was written.
func extreme(name string) func(...any) (any, error) {
	return func(arguments ...any) (any, error) {
		converted, err := operand(arguments)
		if err != nil {
			return nil, err
		}
		picked, err := builtin.Builtins[builtin.Index[name]].Func(converted.([]any)...)
		mapNumbers(arguments, func(number json.Number) any {
			if convert(number) == picked {
				picked = number
			}
			return nil
		})
		return picked, err
	}
}
