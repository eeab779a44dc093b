package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/emicklei/proto"
)

// protos holds what the files declare, by full name.
type protos struct {
	services map[string]*proto.Service
	messages map[string]*proto.Message
}

// skipped are the folders that are left out. Compute has no gRPC, and Ads is no part of Google Cloud.
var skipped = []string{"google/cloud/compute", "google/ads"}

func readProtos(root string) (*protos, error) {
	p := &protos{map[string]*proto.Service{}, map[string]*proto.Message{}}
	files := os.DirFS(root)
	return p, fs.WalkDir(files, ".", func(path string, file fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case file.IsDir() && (slices.Contains(skipped, path) || path == "preview"):
			return fs.SkipDir
		case filepath.Ext(path) != ".proto":
			return nil
		}
		data, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		parsed, err := proto.NewParser(bytes.NewReader(data)).Parse()
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		p.add("", parsed.Elements)
		return nil
	})
}

func (p *protos) add(scope string, elements []proto.Visitee) {
	for _, element := range elements {
		switch e := element.(type) {
		case *proto.Package:
			scope = e.Name
		case *proto.Service:
			p.services[scope+"."+e.Name] = e
		case *proto.Message:
			if !e.IsExtend {
				p.messages[scope+"."+e.Name] = e
				p.add(scope+"."+e.Name, e.Elements)
			}
		}
	}
}

// resolve returns the full name of the message that a name means inside a scope, or "".
func (p *protos) resolve(scope, name string) string {
	if full, absolute := strings.CutPrefix(name, "."); absolute {
		return full
	}
	for {
		full := strings.TrimPrefix(scope+"."+name, ".")
		if p.messages[full] != nil {
			return full
		} else if scope == "" {
			return ""
		}
		scope = scope[:max(strings.LastIndexByte(scope, '.'), 0)]
	}
}

// fieldsOf returns the singular fields of a message, which may be nil.
func fieldsOf(message *proto.Message) (fields []*proto.Field) {
	if message == nil {
		return nil
	}
	for _, element := range message.Elements {
		switch e := element.(type) {
		case *proto.NormalField:
			if !e.Repeated {
				fields = append(fields, e.Field)
			}
		case *proto.Oneof:
			for _, member := range e.Elements {
				if f, ok := member.(*proto.OneOfField); ok {
					fields = append(fields, f.Field)
				}
			}
		}
	}
	return fields
}

// kinds gives the suffix for each type of field that the table has.
var kinds = map[string]string{"string": "", "bool": ":bool", "int32": ":int", "int64": ":int", "uint32": ":int", "uint64": ":int"}

// numbersOf returns the way to a field, such as "3.1" for "instance.name", with its kind.
func (p *protos) numbersOf(message, path string) (string, bool) {
	name, rest, nested := strings.Cut(path, ".")
	fields := fieldsOf(p.messages[message])
	i := slices.IndexFunc(fields, func(f *proto.Field) bool { return f.Name == name })
	if i < 0 {
		return "", false
	}
	number := strconv.Itoa(fields[i].Sequence)
	if nested {
		inner, ok := p.numbersOf(p.resolve(message, fields[i].Type), rest)
		return number + "." + inner, ok
	}
	kind, ok := kinds[fields[i].Type]
	return number + kind, ok
}

// A binding is one REST form of a method.
type binding struct{ verb, path, body string }

func bindingsOf(rpc *proto.RPC) []binding {
	const name = "(google.api.http)"
	var rule proto.LiteralMap
	for _, element := range rpc.Elements {
		if o, ok := element.(*proto.Option); ok && o.Name == name {
			rule = o.Constant.OrderedMap
		} else if ok && strings.HasPrefix(o.Name, name+".") {
			rule = append(rule, &proto.NamedLiteral{Literal: &o.Constant, Name: o.Name[len(name)+1:]})
		}
	}
	return bindingsIn(rule)
}

func bindingsIn(rule proto.LiteralMap) []binding {
	var first binding
	var others []binding
	for _, field := range rule {
		switch field.Name {
		case "get", "put", "post", "patch", "delete":
			first.verb, first.path = strings.ToUpper(field.Name), field.Source
		case "body":
			first.body = field.Source
		case "additional_bindings":
			others = append(others, bindingsIn(field.OrderedMap)...)
			for _, listed := range field.Array {
				others = append(others, bindingsIn(listed.OrderedMap)...)
			}
		}
	}
	if first.verb == "" {
		return others
	}
	return append([]binding{first}, others...)
}
