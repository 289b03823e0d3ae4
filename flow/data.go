package flow

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Data holds JSON values by key. They stay encoded, so a number keeps every digit.
type Data map[string]json.RawMessage

// Source is a read-only set of JSON values.
type Source interface {
	// Get returns nil for a key that is absent.
	Get(key string) (json.RawMessage, error)
	// All returns a copy that the caller may change.
	All() (Data, error)
}

// Get implements [Source].
func (d Data) Get(key string) (json.RawMessage, error) { return d[key], nil }

// All implements [Source].
func (d Data) All() (Data, error) {
	all := make(Data, len(d))
	maps.Copy(all, d)
	return all, nil
}

// Params holds parameters as Go values that can be encoded as JSON.
type Params map[string]any

// Encode returns the parameters as JSON values.
func (p Params) Encode() (Data, error) {
	data := make(Data, len(p))
	for _, name := range slices.Sorted(maps.Keys(p)) {
		value, err := encode(name, p[name])
		if err != nil {
			return nil, err
		}
		data[name] = value
	}
	return data, nil
}

// Changes is what a stage did to the data.
type Changes struct {
	Set     Data     `json:"set,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// Size is about the length of the changes as JSON.
func (c Changes) Size() int {
	size := 0
	//workflowcheck:ignore a sum has no order
	for key, value := range c.Set {
		size += EntrySize(key, value)
	}
	for _, key := range c.Removed {
		size += EntrySize(key, nil)
	}
	return size
}

// EntrySize is the length of one entry of a JSON object, with its punctuation.
func EntrySize(key string, value json.RawMessage) int { return len(key) + len(value) + len(`"":,`) }

// ErrNoValue is the error for a key or parameter that is absent.
var ErrNoValue = errors.New("no value")

// Key gives typed access to one value of a run's data.
type Key[T any] string

// Get returns the value, or an error that is [ErrNoValue] if there is none.
func (k Key[T]) Get(ctx *Context) (T, error) { return decode[T]("data", ctx.Data(), string(k)) }

// In returns the value from a report's data.
func (k Key[T]) In(data Data) (T, error) { return decode[T]("data", data, string(k)) }

// Set writes the value for later stages, and for this stage's recover and cancel.
func (k Key[T]) Set(ctx *Context, value T) error { return ctx.Set(string(k), value) }

// Remove takes the value out of the data.
func (k Key[T]) Remove(ctx *Context) { ctx.Remove(string(k)) }

// Param gives typed access to one parameter.
type Param[T any] string

// Get returns the parameter, or an error that is [ErrNoValue] if there is none.
func (p Param[T]) Get(ctx *Context) (T, error) {
	return decode[T]("parameter", ctx.Params(), string(p))
}

func decode[T any](what string, source Source, key string) (value T, err error) {
	raw, err := source.Get(key)
	if err == nil && raw == nil {
		err = ErrNoValue
	}
	if err == nil {
		err = json.Unmarshal(raw, &value)
	}
	if err != nil {
		return value, fmt.Errorf("read %s %q: %w", what, key, err)
	}
	return value, nil
}

func encode(key string, value any) (json.RawMessage, error) {
	if IsReserved(key) {
		return nil, fmt.Errorf("write %q: keys that start with %q are Sluice's own", key, ReservedPrefix)
	}
	raw, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("write %q: %w", key, err)
	}
	return raw, nil
}
