package grpcadapter_test

import (
	"context"
	"path"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	_ "google.golang.org/genproto/googleapis/rpc/errdetails" // for the details in the scripts

	"github.com/gcpsettle/gcpsettle/transport"
)

// The root module has no generated client, so these tests bring descriptors of their
// own. Package clienttest has the tests with Google's real clients.
var files = []string{`
name: "longrunning.proto" package: "google.longrunning" syntax: "proto3"
dependency: ["google/protobuf/any.proto", "google/rpc/status.proto"]
message_type { name: "GetOperationRequest" field { name: "name" number: 1 type: TYPE_STRING } }
message_type { name: "Operation"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "metadata" number: 2 type_name: ".google.protobuf.Any" }
  field { name: "done" number: 3 type: TYPE_BOOL }
  field { name: "error" number: 4 type_name: ".google.rpc.Status" }
  field { name: "response" number: 5 type_name: ".google.protobuf.Any" }
}
service { name: "Operations" options { [google.api.default_host]: "longrunning.googleapis.com" }
  method { name: "GetOperation" input_type: "GetOperationRequest" output_type: "Operation" options { [google.api.http] { get: "/v1/{name=operations/**}" } } }
}`, `
name: "things.proto" package: "google.things.v1" syntax: "proto3" dependency: "longrunning.proto"
message_type { name: "Request" field { name: "name" number: 1 type: TYPE_STRING } field { name: "request_id" number: 2 type: TYPE_STRING } }
message_type { name: "KeyedRequest"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "request_id" number: 2 type: TYPE_STRING options { [google.api.field_info] { format: UUID4 } } }
}
service { name: "Things" options { [google.api.default_host]: "spanner.googleapis.com" }
  method { name: "Create" input_type: "Request" output_type: ".google.longrunning.Operation" options { [google.api.http] { post: "/v9/{name=projects/*}/things" body: "*" } } }
  method { name: "Remove" input_type: "Request" output_type: ".google.longrunning.Operation" options { [google.api.http] { delete: "/v9/{name=projects/*}/things" } } }
  method { name: "RenameWithNoRESTForm" input_type: "KeyedRequest" output_type: ".google.longrunning.Operation" }
  method { name: "GetWithNoRESTForm" input_type: "Request" output_type: "Request" }
}
service { name: "Own" method { name: "Create" input_type: "Request" output_type: ".google.longrunning.Operation" } }`,
}

var register = sync.OnceFunc(func() {
	for _, text := range files {
		var file descriptorpb.FileDescriptorProto
		check(prototext.Unmarshal([]byte(text), &file))
		descriptor, err := protodesc.NewFile(&file, protoregistry.GlobalFiles)
		check(err)
		check(protoregistry.GlobalFiles.RegisterFile(descriptor))
	}
})

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A step answers one RPC, with an error or with a message as text.
type step struct {
	text     string
	err      error
	noStream bool // the RPC fails before it has one
}

const running = `name: "projects/p/operations/o"`

// A script answers the call's attempts and then its polls. Its last step repeats.
type script struct {
	steps []step
	sends []protoreflect.Message
	polls int

	reply proto.Message
	took  time.Duration
}

func (s *script) invoke(_ context.Context, method string, req, reply any, _ *grpc.ClientConn, opts ...grpc.CallOption) error {
	next := s.steps[min(len(s.sends)+s.polls, len(s.steps)-1)]
	if path.Base(method) == "GetOperation" {
		s.polls++
	} else {
		s.sends = append(s.sends, req.(proto.Message).ProtoReflect())
	}
	for _, opt := range opts {
		if asked, ok := opt.(grpc.PeerCallOption); ok && !next.noStream {
			*asked.PeerAddr = peer.Peer{Addr: inMemory{}}
		}
	}
	check(prototext.Unmarshal([]byte(next.text), reply.(proto.Message)))
	return next.err
}

type inMemory struct{}

func (inMemory) Network() string { return "memory" }
func (inMemory) String() string  { return "memory" }

// call makes an RPC as a generated client would.
func (s *script) call(ctx context.Context, t *testing.T, service, method string, opts ...transport.Option) error {
	register()
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName("google.things.v1." + service + "." + method))
	check(err)
	descriptor, start := found.(protoreflect.MethodDescriptor), time.Now()
	req := dynamicpb.NewMessage(descriptor.Input())
	check(prototext.Unmarshal([]byte(`name: "projects/p"`), req))
	given := proto.Clone(req)
	s.reply = dynamicpb.NewMessage(descriptor.Output())
	ctx = metadata.AppendToOutgoingContext(ctx, "x-goog-api-client", "gl-go/1 gapic/1")
	err = transport.UnaryClientInterceptor(opts...)(ctx, "/google.things.v1."+service+"/"+method, req, s.reply, nil, s.invoke)
	if s.took = time.Since(start); !proto.Equal(req, given) {
		t.Errorf("the caller's request became %v", req)
	}
	return err
}

func field(message protoreflect.Message, name protoreflect.Name) protoreflect.Value {
	return message.Get(message.Descriptor().Fields().ByName(name))
}

func (s *script) done() bool { return field(s.reply.ProtoReflect(), "done").Bool() }
