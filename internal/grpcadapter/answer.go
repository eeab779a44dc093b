package grpcadapter

import (
	"errors"
	"io"
	"net/http"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

// answerOf returns an RPC's answer as it would be over REST.
func answerOf(status int, body io.ReadCloser, rpcErr error) apicall.Answer {
	return apicall.Answer{Response: &http.Response{StatusCode: status, ProtoMajor: 2, Body: body}, RPCErr: rpcErr}
}

// A jsonBody is a message, which is written as JSON only if it is read.
type jsonBody struct {
	message proto.Message
	json    *apicall.Body
}

func (b *jsonBody) Read(p []byte) (int, error) {
	if b.json == nil {
		b.json = apicall.NewBody(ToJSON(b.message))
	}
	return b.json.Read(p)
}

func (*jsonBody) Close() error { return nil }

// maxShown is the size above which a message is shown without what its Any fields
// hold. An operation's result can be far larger than its outcome.
const maxShown = 4 << 20

// ToJSON writes what can be written of a message. What is inside an Any that is
// too large or malformed, or whose type is not linked in, is left out.
func ToJSON(message proto.Message) ([]byte, error) {
	options := protojson.MarshalOptions{Resolver: anyType{protoregistry.GlobalTypes}, AllowPartial: true}
	if proto.Size(message) <= maxShown {
		if data, err := options.Marshal(message); err == nil {
			return data, nil
		}
	}
	message = proto.Clone(message)
	emptyAnys(message.ProtoReflect())
	return options.Marshal(message)
}

// anyType takes a type that is not linked in for one that has no fields.
type anyType struct{ *protoregistry.Types }

func (r anyType) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if found, err := r.Types.FindMessageByURL(url); !errors.Is(err, protoregistry.NotFound) {
		return found, err
	}
	return new(emptypb.Empty).ProtoReflect().Type(), nil
}

// emptyAnys empties the Any fields of an operation or a status.
func emptyAnys(message protoreflect.Message) {
	if d := message.Descriptor(); d.FullName() == "google.protobuf.Any" {
		message.Clear(d.Fields().ByName("value"))
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				emptyAnys(value.List().Get(i).Message())
			}
		default:
			emptyAnys(value.Message())
		}
		return true
	})
}
