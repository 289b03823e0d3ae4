package expression

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// The limits of one evaluation.
const (
	// MaxCost counts one for each value that is computed, and one for each 16 bytes of text.
	MaxCost = 2_000_000
	// MaxTime stops an expression that computes little but compares much.
	MaxTime = 5 * time.Second

	bytesPerCost = 16
)

// evaluation is one run of an expression.
type evaluation struct {
	ctx        *flow.Context
	references []*reference
	values     map[int]any
	cost       int
	deadline   time.Time
}

func newEvaluation(ctx *flow.Context, references []*reference) *evaluation {
	return &evaluation{ctx: ctx, references: references, values: map[int]any{}, deadline: time.Now().Add(MaxTime)}
}

func (e *evaluation) read(index int) (any, error) {
	if value, ok := e.values[index]; ok {
		return value, nil
	}
	value, err := e.lookUp(e.references[index])
	e.values[index] = withNumbers(value)
	return e.values[index], err
}

func (e *evaluation) spend(value any) (any, error) {
	e.weigh(reflect.ValueOf(value))
	if e.cost > MaxCost {
		return nil, fmt.Errorf("it computes more than the limit of %d values; do this work in a stage", MaxCost)
	}
	if time.Now().After(e.deadline) {
		return nil, fmt.Errorf("it takes longer than the limit of %s; do this work in a stage", MaxTime)
	}
	return value, e.ctx.Err()
}

// weigh counts a shared part each time it occurs, as printing or comparing the value would.
func (e *evaluation) weigh(value reflect.Value) {
	e.cost++
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	switch value.Kind() {
	case reflect.String:
		e.cost += value.Len() / bytesPerCost
	case reflect.Slice, reflect.Array:
		for i := 0; i < value.Len() && e.cost <= MaxCost; i++ {
			e.weigh(value.Index(i))
		}
	case reflect.Map:
		for entries := value.MapRange(); entries.Next() && e.cost <= MaxCost; {
			e.weigh(entries.Key())
			e.weigh(entries.Value())
		}
	}
}

// lookUp returns a reference's value, with its numbers as they were written.
func (e *evaluation) lookUp(ref *reference) (any, error) {
	raw, err := e.root(ref)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref.upTo(len(ref.steps)), err)
	}
	if raw == nil {
		return nil, missing(ref, 0, nil)
	}
	value, err := decodeJSON(raw)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref.upTo(len(ref.steps)), err)
	}
	for i, step := range ref.steps {
		next, ok := child(value, step)
		if !ok {
			if source := e.source(ref); source != nil && i == 0 && !ref.optional {
				value = keysOf(source)
			}
			return nil, missing(ref, i+1, value)
		}
		value = next
	}
	return value, nil
}

func (e *evaluation) source(ref *reference) flow.Source {
	switch ref.root {
	case "params":
		return e.ctx.Params()
	case "data":
		return e.ctx.Data()
	}
	return nil
}

// root returns as much of a reference's top-level value as it needs, or nil if there is none.
func (e *evaluation) root(ref *reference) (json.RawMessage, error) {
	ctx := e.ctx
	switch ref.root {
	case "file":
		return encodePresent(ctx.File())
	case "event":
		return encodePresent(ctx.Event())
	case "error":
		failure, err := ctx.Failure()
		if failure == nil {
			return nil, err
		}
		return json.Marshal(map[string]string{"stage": failure.Stage, "type": failure.Type, "message": failure.Message})
	case "run":
		return json.Marshal(map[string]any{
			"id": ctx.RunID, "flow": ctx.Flow, "stage": ctx.Stage, "attempt": ctx.Attempt, "key": ctx.Key,
			"started": ctx.Started.Format(time.RFC3339), "date": ctx.Started.Format(time.DateOnly),
		})
	}
	key, ok := ref.first()
	if !ok {
		all, err := e.source(ref).All()
		return encodePresent(&all, err)
	}
	value, err := e.source(ref).Get(key)
	if value == nil || flow.IsReserved(key) {
		return json.RawMessage("{}"), err
	}
	return encodePresent(&flow.Data{key: value}, err)
}

func encodePresent[T any](value *T, err error) (json.RawMessage, error) {
	if value == nil || err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func decodeJSON(raw []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

func child(parent, step any) (any, bool) {
	if key, isKey := step.(string); isKey {
		object, _ := parent.(map[string]any)
		value, ok := object[key]
		return value, ok
	}
	if list, _ := parent.([]any); step.(int) < len(list) {
		return list[step.(int)], true
	}
	return nil, false
}

func keysOf(source flow.Source) map[string]any {
	all, _ := source.All() // only for a suggestion
	keys := make(map[string]any, len(all))
	for key := range all {
		keys[key] = nil
	}
	return keys
}

// missing explains why the first steps of a reference lead nowhere. It is nil for an optional one.
func missing(ref *reference, steps int, parent any) error {
	if ref.optional {
		return nil
	}
	why := "give a default with ??"
	object, isObject := parent.(map[string]any)
	switch {
	case steps == 0 && ref.root == "error":
		why = "it is set only inside a hook"
	case steps == 0:
		why = "no " + ref.root + " started this run or has been waited for"
	case isObject:
		why = nearest(fmt.Sprint(ref.steps[steps-1]), slices.Sorted(maps.Keys(object)), why)
	default:
		why = ref.upTo(steps-1) + " is " + describe(parent)
	}
	return fmt.Errorf("%s has no value; %s", ref.upTo(steps), why)
}
