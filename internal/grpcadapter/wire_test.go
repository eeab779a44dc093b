package grpcadapter_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/gcpsettle/gcpsettle/transport"
)

// The messages here are what grpc-go said to real servers on loopback.
func TestAMistakeThatWillLastFailsAtOnce(t *testing.T) {
	const dial = `connection error: desc = "transport: Error while dialing: dial tcp: address `
	for message, code := range map[string]codes.Code{
		`header key "x" contains value with non-printable ASCII characters`:             codes.Internal,
		`header key "x y" contains illegal characters not in [0-9a-z-_.]`:               codes.Internal,
		`header list size to send violates the maximum size (1000 bytes) set by server`: codes.Internal,
		`there is an empty key in the header`:                                           codes.Internal,
		dial + `127.0.0.1: missing port in address"`:                                    codes.Unavailable,
		dial + `http://127.0.0.1:1: too many colons in address"`:                        codes.Unavailable,
		dial + `99999: invalid port"`:                                                   codes.Unavailable,
		`connection error: desc = "error reading server preface: http2: failed reading the frame payload: ` +
			`%!w(<nil>), note that the frame header looked like an HTTP/1.1 header"`: codes.Unavailable,
	} {
		for _, method := range []string{"GetWithNoRESTForm", "RenameWithNoRESTForm"} {
			virtual(t, message, func(t *testing.T) {
				s := script{steps: []step{{err: status.Error(code, message), noStream: true}}}
				if err := s.call(t.Context(), t, "Things", method); err != s.steps[0].err || s.took > 0 { //nolint:errorlint // The very same.
					t.Errorf("after %v: %v", s.took, err)
				}
			})
		}
	}
}

func TestATokenServersAnswerIsNotLogged(t *testing.T) {
	for _, cause := range []string{
		"oauth2: cannot fetch token: 503 Service Unavailable\nResponse: SECRET",
		`Post "http://127.0.0.1/token?assertion=SECRET": dial tcp 127.0.0.1:80: connect: connection refused`,
	} {
		failed := step{err: status.Error(codes.Unauthenticated, "transport: per-RPC creds failed due to error: "+cause), noStream: true}
		for name, steps := range map[string][]step{"for the call": {failed}, "for a poll": {{text: running}, failed}} {
			virtual(t, name, func(t *testing.T) {
				var log strings.Builder
				s := script{steps: steps}
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
				defer cancel()
				err := s.call(ctx, t, "Things", "Create", transport.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
				_, end, ended := strings.Cut(log.String(), "call ended")
				if err == nil || !ended || !strings.Contains(end, "per-RPC creds failed") || strings.Contains(log.String(), "SECRET") {
					t.Errorf("got %v, and the log ends with %s", err, end)
				}
			})
		}
	}
}

func TestAHandedBackOperationKeepsWhatAPollLeftOut(t *testing.T) {
	const metadata = ` metadata { type_url: "type.googleapis.com/no.Such" }`
	for name, poll := range map[string]string{"an empty poll": "", "a poll with no name": metadata} {
		virtual(t, name, func(t *testing.T) {
			s := script{steps: []step{{text: running + metadata}, {text: poll}}}
			err := s.call(t.Context(), t, "Things", "Create", transport.HandBackAfter(5*time.Second))
			op := s.reply.ProtoReflect()
			if err != nil || field(op, "name").String() != "projects/p/operations/o" || !field(op, "metadata").Message().IsValid() {
				t.Errorf("got %v and %v", s.reply, err)
			}
		})
	}
}

var registerPools = sync.OnceFunc(func() {
	register()
	var file descriptorpb.FileDescriptorProto
	check(prototext.Unmarshal([]byte(`
name: "pools.proto" package: "google.container.v9" syntax: "proto3"
message_type { name: "Guard" field { name: "exists" number: 1 type: TYPE_BOOL } field { name: "inner" number: 2 type_name: "Guard" } }
message_type { name: "Request"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "current_document" number: 2 type_name: "Guard" }
  field { name: "other" number: 3 type_name: "Guard" }
}
message_type { name: "Pool" field { name: "status" number: 1 type: TYPE_STRING } }
message_type { name: "Operation"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "status" number: 2 type: TYPE_STRING }
  field { name: "operation_type" number: 3 type: TYPE_STRING }
  field { name: "target_link" number: 4 type: TYPE_STRING }
}
service { name: "Pools" options { [google.api.default_host]: "container.googleapis.com" }
  method { name: "Create" input_type: "Request" output_type: "Operation" options { [google.api.http] { post: "/v9/{name=projects/*/locations/*/clusters/*}/nodePools" body: "*" } } }
  method { name: "Get" input_type: "Request" output_type: "Pool" options { [google.api.http] { get: "/v9/{name=projects/*/locations/*/clusters/*/nodePools/*}" } } }
  method { name: "Drop" input_type: "Request" output_type: "Pool" options { [google.api.http] { delete: "/v9/{name=projects/*/things/*}" } } }
}`), &file))
	descriptor, err := protodesc.NewFile(&file, protoregistry.GlobalFiles)
	check(err)
	check(protoregistry.GlobalFiles.RegisterFile(descriptor))
})

// callPools makes an RPC whose server is serve. Like grpc-go, it calls OnFinish after each RPC.
func callPools(ctx context.Context, method, request string, serve func(name string) step, opts ...grpc.CallOption) error {
	registerPools()
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName("google.container.v9.Pools." + method))
	check(err)
	descriptor := found.(protoreflect.MethodDescriptor)
	req := dynamicpb.NewMessage(descriptor.Input())
	check(prototext.Unmarshal([]byte(request), req))
	invoke := func(_ context.Context, _ string, req, reply any, _ *grpc.ClientConn, opts ...grpc.CallOption) error {
		next := serve(field(req.(proto.Message).ProtoReflect(), "name").String())
		check(prototext.Unmarshal([]byte(next.text), reply.(proto.Message)))
		for _, opt := range opts {
			if hook, ok := opt.(grpc.OnFinishCallOption); ok {
				hook.OnFinish(next.err)
			}
		}
		return next.err
	}
	return transport.UnaryClientInterceptor()(ctx, "/google.container.v9.Pools/"+method, req, dynamicpb.NewMessage(descriptor.Output()), nil, invoke, opts...)
}

func TestAGKETargetIsReadWhateverItIsCalled(t *testing.T) {
	for link, want := range map[string]string{
		"zones/z/clusters/c":         "locations/z/clusters/c",
		"zones/z/clusters/zones":     "locations/z/clusters/zones",
		"locations/r/clusters/zones": "locations/r/clusters/zones",
	} {
		virtual(t, link, func(t *testing.T) {
			var names []string
			err := callPools(t.Context(), "Create", `name: "projects/p/`+want+`"`, func(name string) step {
				if names = append(names, name); len(names) > 1 {
					return step{text: `status: "RUNNING"`}
				}
				return step{text: `name: "operation-1" status: "DONE" operation_type: "CREATE_NODE_POOL"
					target_link: "https://container.googleapis.com/v9/projects/p/` + link + `/nodePools/n"`}
			})
			if err != nil || len(names) != 2 || names[1] != "projects/p/"+want+"/nodePools/n" {
				t.Errorf("asked for %q, and got %v", names, err)
			}
		})
	}
}

func TestAConflictOverANestedPreconditionIsNotResent(t *testing.T) {
	for guard, resent := range map[string]bool{
		"": true, "other { exists: true }": true,
		"current_document { exists: true }": false, "current_document { inner { exists: true } }": false,
	} {
		virtual(t, guard, func(t *testing.T) {
			sends := 0
			err := callPools(t.Context(), "Drop", `name: "projects/p/things/t" `+guard, func(string) step {
				if sends++; sends > 1 {
					return step{}
				}
				return step{err: status.Error(codes.Aborted, "Too much contention on these documents. Please try again.")}
			})
			if (sends > 1) != resent {
				t.Errorf("sent %d times, and got %v", sends, err)
			}
		})
	}
}

func TestOnFinishIsCalledOnceWithTheCallsOutcome(t *testing.T) {
	spent := step{err: status.Error(codes.ResourceExhausted, "rate limit")}
	for name, c := range map[string]struct {
		steps    []step
		canceled bool
	}{
		"after resends":         {steps: []step{spent, spent, {}}},
		"for a call never sent": {canceled: true},
	} {
		virtual(t, name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.canceled {
				cancel()
			}
			var outcomes []error
			sends := 0
			err := callPools(ctx, "Create", `name: "projects/p/locations/l/clusters/c"`, func(string) step {
				sends++
				return c.steps[min(sends, len(c.steps))-1]
			}, grpc.OnFinish(func(err error) { outcomes = append(outcomes, err) }))
			if len(outcomes) != 1 || !errors.Is(outcomes[0], err) {
				t.Errorf("got %v, and was told %v", err, outcomes)
			}
		})
	}
}

func TestABadOptionInSharedFailsEveryCall(t *testing.T) {
	for i, bad := range []transport.Option{nil, transport.WithLimiter(nil), transport.Shared(nil)} {
		virtual(t, fmt.Sprint(i), func(t *testing.T) {
			s := script{steps: []step{{}}}
			err := s.call(t.Context(), t, "Things", "GetWithNoRESTForm", transport.Shared(bad))
			if !errors.As(err, new(*transport.NotSentError)) || len(s.sends) > 0 || strings.Count(err.Error(), "transport: ") != 1 {
				t.Errorf("sent %d times, and got %v", len(s.sends), err)
			}
		})
	}
}
