package flowfile

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// freePrefix starts the top-level keys that are left to the user, to hold anchors.
const freePrefix = "x-"

// decoder fills specs from YAML nodes. It goes on after a mistake, and leaves the zero value there.
type decoder struct {
	fields map[reflect.Type][]reflect.StructField
}

func keyedFields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(field reflect.StructField) bool { return field.Tag.Get("key") == "" })
}

func enumOf(tag reflect.StructTag) []string {
	return strings.FieldsFunc(tag.Get("enum"), func(r rune) bool { return r == ',' })
}

func (d *decoder) file(root place, spec any) {
	own := *root.node
	if own.Kind == yaml.MappingNode {
		own.Content = nil
	}
	for key, value := range root.entries {
		if !strings.HasPrefix(key.node.Value, freePrefix) {
			own.Content = append(own.Content, key.node, value.node)
		}
	}
	d.decode(root.to(&own), "the file", "", reflect.ValueOf(spec).Elem())
}

// decode reads the value at a place into out. Messages call the value name.
func (d *decoder) decode(at place, name string, tag reflect.StructTag, out reflect.Value) {
	switch target := out.Addr().Interface().(type) {
	case *anyValue:
		*target = at.node
	case *words:
		for _, item := range at.items() {
			*target = append(*target, plainText(item, name, ""))
		}
	case *commandSpec:
		*target = decodeCommand(at, name)
	case *actionSpec:
		if at.node.Kind == yaml.MappingNode {
			d.object(at, name, out)
		} else {
			*target = actionSpec{place: at, Run: new(decodeCommand(at, name))}
		}
	case *templated:
		*target = templated(scalar(at, name))
	case *string:
		*target = plainText(at, name, tag)
	case *bool:
		*target = boolean(at, name)
	case *int:
		*target = integer(at, name, tag)
	case *time.Duration:
		*target = duration(at, name, tag)
	case *period:
		if *target = -1; !slices.Contains([]string{"off", "false"}, strings.ToLower(at.node.Value)) {
			*target = period(duration(at, name, tag))
		}
	default:
		d.collection(at, name, tag, out)
	}
}

func (d *decoder) collection(at place, name string, tag reflect.StructTag, out reflect.Value) {
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		d.decode(at, name, tag, out.Elem())
	case reflect.Slice:
		if expect(at, name, yaml.SequenceNode) {
			out.Set(reflect.MakeSlice(out.Type(), len(at.node.Content), len(at.node.Content)))
			for i, item := range at.items() {
				d.decode(item, "an item of "+name, "", out.Index(i))
			}
		}
	case reflect.Map:
		expect(at, name, yaml.MappingNode)
		out.Set(reflect.MakeMap(out.Type()))
		for key, value := range at.entries {
			element := reflect.New(out.Type().Elem()).Elem()
			d.decode(value, key.node.Value, "", element)
			out.SetMapIndex(reflect.ValueOf(key.node.Value), element)
		}
	default:
		d.object(at, name, out)
	}
}

func (d *decoder) object(at place, name string, out reflect.Value) {
	out.Addr().Interface().(interface{ setPlace(place) }).setPlace(at)
	expect(at, name, yaml.MappingNode)
	if d.fields[out.Type()] == nil {
		d.fields[out.Type()] = keyedFields(out.Type())
	}
	fields := d.fields[out.Type()]
	for key, value := range at.entries {
		i := slices.IndexFunc(fields, func(field reflect.StructField) bool { return field.Tag.Get("key") == key.node.Value })
		switch {
		case i < 0:
			unknownKey(at, key, fields)
		case !isNull(value.node):
			d.decode(value, key.node.Value, fields[i].Tag, out.FieldByIndex(fields[i].Index))
		case fields[i].Type.Kind() != reflect.Map:
			// An empty if or cancel is a slip that would change what runs.
			key.fault("give it one, or remove the key", "%s has no value", key.node.Value)
			at.doc.findings.faulty[at.node] = true
		}
	}
}

func unknownKey(mapping, key place, fields []reflect.StructField) {
	// What the mapping lacks is most likely this key, misspelt.
	mapping.doc.findings.faulty[mapping.node] = true
	if len(mapping.doc.findings.problems) >= MaxProblems {
		return
	}
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = field.Tag.Get("key")
	}
	key.fault(suggest(key.node.Value, keys), "unknown key %.100q", key.node.Value)
}

func decodeCommand(at place, name string) commandSpec {
	spec := commandSpec{place: at}
	if at.node.Kind != yaml.SequenceNode {
		spec.script = scalar(at, name)
		return spec
	}
	for _, item := range at.items() {
		spec.argv = append(spec.argv, templated(scalar(item, "an argument")))
	}
	return spec
}

func expect(at place, name string, kind yaml.Kind) bool {
	if at.node.Kind == kind {
		return true
	}
	hint := ""
	if kind == yaml.ScalarNode && at.node.Style&yaml.FlowStyle != 0 {
		hint = "put text that starts with { or [ in quotes"
	}
	kinds := map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a mapping"}
	at.fault(hint, "%s must be %s, not %s", name, kinds[kind], kinds[at.node.Kind])
	return false
}

// scalar returns the value as it is written, so 0301 stays 0301.
func scalar(at place, name string) string {
	expect(at, name, yaml.ScalarNode)
	return at.node.Value
}

func plainText(at place, name string, tag reflect.StructTag) string {
	value := scalar(at, name)
	switch allowed := enumOf(tag); {
	case strings.Contains(value, "${{"):
		at.faultIn("${{", 0, "", "%s cannot hold ${{ }}", name)
	case len(allowed) > 0 && !slices.Contains(allowed, value):
		at.fault(suggest(value, allowed), "unknown %s %.100q", name, value)
	case strings.TrimSpace(value) == "":
		at.fault("", "%s is empty", name)
	default:
		return value
	}
	return ""
}

func boolean(at place, name string) bool {
	switch strings.ToLower(scalar(at, name)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		at.fault("", "%s must be true or false", name)
	}
	return false
}

func integer(at place, name string, tag reflect.StructTag) int {
	least, _ := strconv.Atoi(tag.Get("min"))
	value, err := strconv.Atoi(scalar(at, name))
	if err != nil || value < least {
		at.fault("", "%s must be a whole number, %d or more", name, least)
		return least
	}
	return value
}

// duration never returns zero for a good value, since zero stands for the default.
func duration(at place, name string, tag reflect.StructTag) time.Duration {
	value, err := ParseDuration(scalar(at, name))
	if at.check(err) && value == 0 && tag.Get("min") == "" {
		at.fault("remove the key to get the default", "%s must be longer than zero", name)
	}
	if err != nil {
		return 0
	}
	return max(value, time.Millisecond)
}
