package grpcadapter

import (
	"regexp"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// A binding is one REST form of a method, from its google.api.http option.
type binding struct {
	verb      string
	variables []variable
	tail      string // of the path, after the last variable
	body      string // the field that is the body, "*" for the whole request, or empty
}

// A variable is a part of a path that a field of the request fills.
type variable struct {
	before  string // the path's text since the last variable
	name    string
	fields  []protoreflect.FieldDescriptor // the way to it
	pattern string                         // such as "projects/*/locations/*"
}

var templateVariable = regexp.MustCompile(`\{([\w.]+)(?:=([^}]*))?\}`)

func parseBinding(rule *annotations.HttpRule, input protoreflect.MessageDescriptor) (b binding, ok bool) {
	for verb, template := range map[string]string{
		"GET": rule.GetGet(), "POST": rule.GetPost(), "PUT": rule.GetPut(), "PATCH": rule.GetPatch(), "DELETE": rule.GetDelete(),
	} {
		if template != "" {
			b = binding{verb: verb, tail: template, body: rule.GetBody()}
		}
	}
	for _, m := range templateVariable.FindAllStringSubmatch(b.tail, -1) {
		v := variable{name: m[1], fields: fieldPath(input, m[1]), pattern: m[2]}
		v.before, b.tail, _ = strings.Cut(b.tail, m[0])
		if v.fields == nil {
			return b, false
		}
		if v.pattern == "" {
			v.pattern = "*"
		}
		b.variables = append(b.variables, v)
	}
	return b, b.verb != ""
}

// fieldPath returns the fields that a dotted name leads through, or nil if it leads nowhere.
func fieldPath(message protoreflect.MessageDescriptor, name string) (fields []protoreflect.FieldDescriptor) {
	for part := range strings.SplitSeq(name, ".") {
		if message == nil {
			return nil
		}
		field := message.Fields().ByName(protoreflect.Name(part))
		if field == nil || field.Cardinality() == protoreflect.Repeated {
			return nil
		}
		fields, message = append(fields, field), field.Message()
	}
	return fields
}

func (v *variable) valueIn(message protoreflect.Message) string {
	last := len(v.fields) - 1
	for _, field := range v.fields[:last] {
		message = message.Get(field).Message()
	}
	return message.Get(v.fields[last]).String()
}

// bindingFor returns the first binding whose variables the request fills, as a REST
// client would choose, or else the main one.
func (all Bindings) bindingFor(req protoreflect.Message) *binding {
	for i := range all {
		if len(all) > 1 && all[i].suits(req) {
			return &all[i]
		}
	}
	return &all[0]
}

func (b *binding) suits(req protoreflect.Message) bool {
	for i := range b.variables {
		v := &b.variables[i]
		if _, rest, ok := cutPattern(v.valueIn(req), v.pattern); !ok || rest != "" {
			return false
		}
	}
	return true
}

// cutPattern splits a path after the segments that a pattern stands for.
func cutPattern(path, pattern string) (matched, rest string, ok bool) {
	for rest = path; pattern != ""; {
		var want, got string
		want, pattern = apiurl.Next(pattern)
		if want == "**" {
			return path, "", path != ""
		}
		got, rest = apiurl.Next(rest)
		if got == "" || want != "*" && want != got {
			return "", "", false
		}
	}
	return path[:len(path)-len(rest)], rest, true
}

// expand returns the path of a request.
func (b *binding) expand(req protoreflect.Message) string {
	path := make([]byte, 0, 256)
	for i := range b.variables {
		path = append(append(path, b.variables[i].before...), b.variables[i].valueIn(req)...)
	}
	return string(append(path, b.tail...))
}

// match is the reverse of expand. It returns the value of each variable.
func (b *binding) match(path string) (values []string, ok bool) {
	for _, v := range b.variables {
		var value string
		path, ok = strings.CutPrefix(path, v.before)
		if ok {
			value, path, ok = cutPattern(path, v.pattern)
		}
		if !ok || len(v.fields) > 1 || !isString(v.fields[0]) {
			return nil, false
		}
		values = append(values, value)
	}
	return values, path == b.tail
}
