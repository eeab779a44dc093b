package rpc

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/gcpsettle/gcpsettle/internal/grpcadapter"
)

// table lists Google's unary methods. Nothing on the wire tells one from a stream, or an operation from another answer.
//
//go:embed table.txt
var table string

// services maps a service's full name to its lines.
var services = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	for section := range strings.SplitSeq(table, "\n=") {
		name, lines, _ := strings.Cut(section, "\n")
		all[name] = lines
	}
	return all
})

// A method is a unary method of one of Google's services.
type method struct {
	pkg protoreflect.FullName // such as "google.container.v1"
	// request has only the fields that say what a call acts on.
	request  protoreflect.MessageDescriptor
	bindings grpcadapter.Bindings
	answer   answerType
}

// methods holds those that have been called, by their paths.
var methods sync.Map

// methodAt returns the method with a path such as "/google.container.v1.ClusterManager/GetCluster", or nil.
func methodAt(path string) *method {
	if known, ok := methods.Load(path); ok {
		return known.(*method)
	}
	service, name, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	for line := range strings.Lines(services()[service]) {
		if !strings.HasPrefix(line, name+" ") {
			continue
		}
		m, err := parseMethod(protoreflect.FullName(service), strings.Fields(line))
		if err == nil { // a test has parsed every line
			methods.Store(strings.Clone(path), m)
		}
		return m
	}
	return nil
}

// parseMethod makes a descriptor of a line, so that the library can give the method its REST form.
func parseMethod(service protoreflect.FullName, columns []string) (*method, error) {
	if len(columns) < 3 {
		return nil, fmt.Errorf("%s: a line has only %q", service, columns)
	}
	request := &descriptorpb.DescriptorProto{Name: new("Request")}
	for field := range strings.SplitSeq(columns[2], ",") {
		if path, numbers, ok := strings.Cut(field, "="); ok {
			addField(request, path, numbers)
		}
	}
	options := new(descriptorpb.MethodOptions)
	proto.SetExtension(options, annotations.E_Http, ruleOf(columns[3:]))
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("table"), Package: new(string(service.Parent())), MessageType: []*descriptorpb.DescriptorProto{request},
		Service: []*descriptorpb.ServiceDescriptorProto{{Name: new(string(service.Name())), Method: []*descriptorpb.MethodDescriptorProto{
			{Name: &columns[0], InputType: request.Name, OutputType: request.Name, Options: options},
		}}},
	}, nil)
	if err != nil {
		return nil, fmt.Errorf("%s.%s: %w", service, columns[0], err)
	}
	d := file.Services().Get(0).Methods().Get(0)
	return &method{pkg: service.Parent(), request: d.Input(), bindings: grpcadapter.BindingsOf(d), answer: parseAnswerType(columns[1])}, nil
}

var fieldTypes = map[string]descriptorpb.FieldDescriptorProto_Type{
	"": descriptorpb.FieldDescriptorProto_TYPE_STRING, "bool": descriptorpb.FieldDescriptorProto_TYPE_BOOL, "int": descriptorpb.FieldDescriptorProto_TYPE_INT64,
}

// addField adds a field such as "instance.name", whose numbers are "3.1", with the messages that lead to it.
func addField(message *descriptorpb.DescriptorProto, path, numbers string) {
	name, innerPath, nested := strings.Cut(path, ".")
	first, innerNumbers, _ := strings.Cut(numbers, ".")
	digits, kind, _ := strings.Cut(first, ":")
	number, _ := strconv.ParseInt(digits, 10, 32) // protodesc refuses 0
	field := &descriptorpb.FieldDescriptorProto{
		Name: &name, Number: new(int32(number)), Type: fieldTypes[kind].Enum(), Label: descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(),
	}
	if !nested {
		message.Field = append(message.Field, field)
		return
	}
	typeName := "Field" + digits
	i := slices.IndexFunc(message.NestedType, func(d *descriptorpb.DescriptorProto) bool { return d.GetName() == typeName })
	if i < 0 {
		field.Type, field.TypeName = descriptorpb.FieldDescriptorProto_TYPE_MESSAGE.Enum(), &typeName
		i, message.Field = len(message.NestedType), append(message.Field, field)
		message.NestedType = append(message.NestedType, &descriptorpb.DescriptorProto{Name: &typeName})
	}
	addField(message.NestedType[i], innerPath, innerNumbers)
}

// ruleOf reads the verb, path and body of each REST form.
func ruleOf(columns []string) *annotations.HttpRule {
	all := new(annotations.HttpRule)
	for form := range slices.Chunk(columns, 3) {
		rule := &annotations.HttpRule{Body: strings.TrimPrefix(form[2], "-")}
		message := rule.ProtoReflect()
		message.Set(message.Descriptor().Fields().ByName(protoreflect.Name(strings.ToLower(form[0]))), protoreflect.ValueOfString(form[1]))
		all.AdditionalBindings = append(all.AdditionalBindings, rule)
	}
	return all
}
