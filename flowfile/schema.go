package flowfile

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema returns the JSON Schema of a project file.
func Schema() ([]byte, error) {
	defs := definitions{}
	root := defs.object(reflect.TypeFor[projectSpec]())
	root.Schema = "http://json-schema.org/draft-07/schema#"
	root.Title = "Sluice project"
	root.PatternProperties = map[string]*jsonschema.Schema{"^" + freePrefix: {}}
	root.Definitions = defs
	out, err := json.MarshalIndent(root, "", "  ")
	return append(out, '\n'), err
}

// definitions holds the schemas of the spec's structs, which refer to each other.
type definitions map[string]*jsonschema.Schema

func (d definitions) schema(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[anyValue]():
		return &jsonschema.Schema{}
	case reflect.TypeFor[time.Duration]():
		return anyOf(&jsonschema.Schema{Type: "string", Pattern: durationForm.String()}, &jsonschema.Schema{Enum: []any{0, "0"}})
	case reflect.TypeFor[period]():
		return anyOf(d.schema(reflect.TypeFor[time.Duration]()), &jsonschema.Schema{Enum: []any{"off", false}})
	case reflect.TypeFor[words](), reflect.TypeFor[commandSpec]():
		return anyOf(textSchema(), &jsonschema.Schema{Type: "array", Items: textSchema()})
	case reflect.TypeFor[actionSpec]():
		return anyOf(d.schema(reflect.TypeFor[commandSpec]()), d.reference(t))
	}
	switch t.Kind() {
	case reflect.Pointer:
		return d.schema(t.Elem())
	case reflect.Struct:
		return d.reference(t)
	case reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: d.schema(t.Elem())}
	case reflect.Slice: // of stages or of waits
		return &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{AllOf: []*jsonschema.Schema{d.schema(t.Elem())}, Required: []string{"id"}}}
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.Int:
		return &jsonschema.Schema{Type: "integer"}
	default:
		return textSchema()
	}
}

func (d definitions) reference(t reflect.Type) *jsonschema.Schema {
	name := strings.TrimSuffix(t.Name(), "Spec")
	if _, begun := d[name]; !begun {
		d[name] = nil
		d[name] = d.object(t)
	}
	// Draft 7 ignores a description that stands beside $ref.
	return &jsonschema.Schema{AllOf: []*jsonschema.Schema{{Ref: "#/definitions/" + name}}}
}

func (d definitions) object(t reflect.Type) *jsonschema.Schema {
	object := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}}}
	for _, field := range keyedFields(t) {
		property := d.schema(field.Type)
		property.Description = field.Tag.Get("doc")
		for _, word := range enumOf(field.Tag) {
			property.Enum = append(property.Enum, word)
		}
		if least, err := strconv.ParseFloat(field.Tag.Get("min"), 64); err == nil && property.Type == "integer" {
			property.Minimum = &least
		}
		object.Properties[field.Tag.Get("key")] = property
		object.PropertyOrder = append(object.PropertyOrder, field.Tag.Get("key"))
	}
	return object
}

// textSchema allows any scalar, since the loader takes it as it is written.
func textSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
}

func anyOf(schemas ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: schemas}
}
