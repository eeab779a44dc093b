package grpcadapter

import (
	"errors"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/gcpsettle/gcpsettle/internal/readahead"
	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
)

const statusOK = 200

// A response is an [apicall.Response]: a message, or an error with a status.
type response struct {
	message proto.Message
	err     error // what the caller gets, as it came
	status  int   // 0 unless the error is the server's
	header  map[string][]string
	body    *readahead.Body // nil until it is looked at
}

func (*response) MayBeDocument() bool    { return true }
func (*response) MayBeJSON() bool        { return true }
func (r *response) Sent() redact.Request { return redact.Request{Header: r.header} }
func (r *response) StatusText() string   { return status.Convert(r.err).Message() }

// Peek returns the message as JSON. If there is none to read, the body is cut.
func (r *response) Peek() *readahead.Body {
	if r.body == nil {
		data, err := []byte(nil), r.err
		if r.message != nil {
			data, err = toJSON(r.message)
		}
		r.body = readahead.Of(data, err)
	}
	return r.body
}

// Fault returns the error as Google would write it over REST.
func (r *response) Fault() (refusal.Fault, bool) {
	if r.status == 0 {
		return refusal.Fault{}, false
	}
	return refusal.Fault{Status: r.status, Body: errorJSON(status.Convert(r.err))}, true
}

// maxShown is the size above which a message is shown without what its Any fields
// hold. An operation's result can be far larger than its outcome.
const maxShown = 4 << 20

// toJSON writes what can be written of a message. What is inside an Any that is
// too large or malformed, or whose type is not linked in, is left out.
func toJSON(message proto.Message) ([]byte, error) {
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
