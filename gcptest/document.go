package gcptest

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A document is a JSON object that keeps whatever fields its author gave it.
type document map[string]json.RawMessage

// parseDocument returns a document that can be written to, even with an error.
func parseDocument(data []byte) (document, error) {
	var d document
	if err := json.Unmarshal(data, &d); err != nil || d == nil {
		return document{}, err
	}
	return d, nil
}

// encode marshals one of this package's own values, which cannot fail.
func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic("gcptest: " + err.Error())
	}
	return data
}

// field returns a field's value, or the zero value if it is absent or of
// another type.
func field[T any](d document, key string) T {
	var v, zero T
	if d[key] == nil || json.Unmarshal(d[key], &v) != nil {
		return zero
	}
	return v
}

func (d document) text(key string) string { return field[string](d, key) }

// child returns a copy of a nested object, empty if there is none.
func (d document) child(key string) document {
	child, _ := parseDocument(d[key])
	return child
}

func (d document) set(key string, v any) { d[key] = encode(v) }

// fill adds the fields of a JSON object that d lacks. As at Google, an empty string or a null is no value.
func (d document) fill(defaults string) {
	if defaults == "" {
		return
	}
	all, _ := parseDocument([]byte(defaults))
	for key, v := range all {
		if own := string(d[key]); own == "" || own == `""` || own == "null" {
			d[key] = v
		}
	}
}

// dropNullItems takes the nulls out of every list. Terraform sends some, and crashes if they come back.
func (d document) dropNullItems() {
	for key, v := range d {
		if len(v) > 0 && v[0] == '[' {
			d.set(key, slices.DeleteFunc(field[[]json.RawMessage](d, key), func(item json.RawMessage) bool { return string(item) == "null" }))
		}
		d.eachIn(key, func(_ int, inner document) { inner.dropNullItems() })
	}
}

// innerDefaults are JSON objects of default fields, by the dotted path of the objects
// that gain them. An object that is absent stays so. A client leaves out a false, so
// a default of true belongs with the defaults of the object above.
type innerDefaults map[string]string

func (d document) fillInner(defaults innerDefaults) {
	for _, path := range slices.Sorted(maps.Keys(defaults)) {
		d.each(path, func(_ int, inner document) { inner.fill(defaults[path]) })
	}
}

// each lets f change every object at a dotted path, which may lead through lists.
// It passes the object's place in its list.
func (d document) each(path string, f func(int, document)) {
	if key, rest, nested := strings.Cut(path, "."); nested {
		d.eachIn(key, func(_ int, inner document) { inner.each(rest, f) })
	} else {
		d.eachIn(key, f)
	}
}

// eachIn is like each, for one field.
func (d document) eachIn(key string, visit func(int, document)) {
	if isObject(d[key]) {
		child := d.child(key)
		visit(0, child)
		d.set(key, child)
		return
	}
	list := field[[]document](d, key)
	for i, item := range list {
		if item != nil {
			visit(i, item)
		}
	}
	if list != nil {
		d.set(key, list)
	}
}

// at returns the value at a dotted path, or nil.
func (d document) at(path string) json.RawMessage {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		return d.child(key).at(rest)
	}
	return d[key]
}

// setAt puts a value at a dotted path, and makes the objects on the way. A nil value changes nothing.
func (d document) setAt(path string, v json.RawMessage) {
	key, rest, nested := strings.Cut(path, ".")
	switch {
	case v == nil:
	case nested:
		child := d.child(key)
		child.setAt(rest, v)
		d.set(key, child)
	default:
		d[key] = v
	}
}

// fillText sets a field that is absent or empty.
func (d document) fillText(key, value string) {
	if d.text(key) == "" && value != "" {
		d.set(key, value)
	}
}

// copyFrom copies those of the named fields that src has.
func (d document) copyFrom(src document, keys ...string) {
	for _, key := range keys {
		if v, ok := src[key]; ok {
			d[key] = v
		}
	}
}

// merge applies a JSON merge patch.
func (d document) merge(patch document) {
	for key, v := range patch {
		switch {
		case string(v) == "null":
			delete(d, key)
		case v[0] == '{':
			child := d.child(key)
			child.merge(patch.child(key))
			d.set(key, child)
		default:
			d[key] = v
		}
	}
}

// An enum lists a protobuf enum's names, from number 1. A gap is an unused number.
type enum []string

// value returns a name as JSON: as its number, if that is wanted and known.
func (e enum) value(name string, asNumber bool) json.RawMessage {
	for i, n := range e {
		if asNumber && n == name && n != "" {
			return strconv.AppendInt(nil, int64(i+1), 10)
		}
	}
	return encode(name)
}

// recode rewrites the enum at a dotted path as a number or as a name.
func (d document) recode(path string, e enum, asNumber bool) {
	key, rest, nested := strings.Cut(path, ".")
	switch {
	case len(d[key]) == 0:
	case nested:
		if d[key][0] == '{' {
			child := d.child(key)
			child.recode(rest, e, asNumber)
			d.set(key, child)
		}
	case d[key][0] == '"':
		d[key] = e.value(d.text(key), asNumber)
	default:
		if n := field[int](d, key); n >= 1 && n <= len(e) && e[n-1] != "" {
			d[key] = e.value(e[n-1], asNumber)
		}
	}
}
