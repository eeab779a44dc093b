package transcode

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gcpsettle/gcpsettle/internal/rpcshape"
)

// shapeOf tells the fake what only a method's descriptor knows.
func shapeOf(desc protoreflect.MethodDescriptor) *rpcshape.Shape {
	shape := &rpcshape.Shape{Operation: desc.Output().FullName() == "google.longrunning.Operation"}
	fields := desc.Output().Fields()
	for i := range fields.Len() {
		if f := fields.Get(i); f.IsList() && f.Message() != nil {
			shape.Items = f.JSONName()
			break
		}
	}
	// The option is read by its name, since its Go package is in a module that this one does not require.
	desc.Options().ProtoReflect().Range(func(option protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		if option.FullName() == "google.longrunning.operation_info" {
			shape.Response = messageIn(v.Message(), "response_type", desc)
			shape.Metadata = messageIn(v.Message(), "metadata_type", desc)
		}
		return true
	})
	return shape
}

// messageIn returns the full name of the message that an operation_info names.
// One in the method's own package may be named without it.
func messageIn(info protoreflect.Message, field protoreflect.Name, desc protoreflect.MethodDescriptor) string {
	name := info.Get(info.Descriptor().Fields().ByName(field)).String()
	if name == "" || strings.Contains(name, ".") {
		return name
	}
	return string(desc.ParentFile().Package()) + "." + name
}
