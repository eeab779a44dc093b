package transcode

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// anyTypes finds the type of a google.protobuf.Any. One that is not linked keeps
// its name and loses its fields, whose numbers nothing here knows.
type anyTypes struct{ *protoregistry.Types }

func (a anyTypes) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if linked, err := a.Types.FindMessageByURL(url); err == nil {
		return linked, nil
	}
	return fieldless, nil
}

// fieldless is a message with no fields. google.protobuf.Empty will not do, since
// inside an Any its JSON has a form of its own.
var fieldless = func() protoreflect.MessageType {
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name:        proto.String("transcode.proto"),
		MessageType: []*descriptorpb.DescriptorProto{{Name: proto.String("Unlinked")}},
	}, nil)
	if err != nil {
		panic(err)
	}
	return dynamicpb.NewMessageType(file.Messages().Get(0))
}()
