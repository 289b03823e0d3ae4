package flowfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluiceflow/sluice/flow"
)

// ParseParams reads NAME=VALUE pairs as parameters of the named flow. A value is text,
// unless the parameter's default has another type. Defaults are not in the result.
func (p *Project) ParseParams(flowName string, pairs []string) (flow.Params, error) {
	shape, err := p.Catalog.Shape(flowName)
	if err != nil {
		return nil, err
	}
	known := slices.Concat(slices.Collect(maps.Keys(shape.Params)), shape.Required, p.captures[flowName], p.computed[flowName])
	slices.Sort(known)
	known = slices.Compact(known)

	params := flow.Params{}
	var faults []error
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		_, repeated := params[name]
		switch {
		case !ok:
			err = errors.New("write it as NAME=VALUE")
		case !slices.Contains(known, name):
			err = fmt.Errorf("flow %s has no such parameter; %s", flowName, suggest(name, known))
		case repeated:
			err = errors.New("it is given twice")
		default:
			params[name], err = parseParam(value, shape.Params[name])
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("read parameter %.100q: %w", name, err))
		}
	}
	for _, name := range shape.Required {
		if _, given := params[name]; !given {
			faults = append(faults, fmt.Errorf("flow %s needs the parameter %q; add --param %s=VALUE", flowName, name, name))
		}
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return params, nil
}

func parseParam(value string, byDefault json.RawMessage) (any, error) {
	if !utf8.ValidString(value) {
		return nil, errors.New("it is not UTF-8 text")
	}
	want := jsonType(string(byDefault))
	if want == "" {
		return value, nil
	}
	if value = strings.TrimSpace(value); jsonType(value) != want || !json.Valid([]byte(value)) {
		return nil, fmt.Errorf("%.100q is not %s, as the default %.100s is", value, want, byDefault)
	}
	return json.RawMessage(value), nil
}

// jsonType describes the type of a JSON value. It is empty for text and null.
func jsonType(value string) string {
	switch {
	case value == "" || value[0] == '"' || value[0] == 'n':
		return ""
	case value[0] == '[':
		return "a JSON list"
	case value[0] == '{':
		return "a JSON object"
	case value[0] == 't' || value[0] == 'f':
		return "true or false"
	default:
		return "a number"
	}
}
