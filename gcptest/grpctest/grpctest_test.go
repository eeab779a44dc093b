package grpctest_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/emptypb"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/gcptest/grpctest"
)

// This module links none of Google's services, so these tests describe one.
// internal/clienttest has those with the real clients.
const shopFile = `name: "shop.proto" package: "shop" syntax: "proto3" dependency: "google/protobuf/any.proto"
message_type { name: "Thing"
	field { name: "name" number: 1 type: TYPE_STRING }
	field { name: "page_size" number: 2 type: TYPE_INT32 }
	field { name: "tags" number: 3 type: TYPE_STRING label: LABEL_REPEATED }
	field { name: "inner_thing" number: 4 type: TYPE_MESSAGE type_name: ".shop.Thing" }
	field { name: "extra" number: 5 type: TYPE_MESSAGE type_name: ".google.protobuf.Any" } }
service { name: "Shop" options { [google.api.default_host]: "shop.googleapis.com" }
	method { name: "Get" %[1]s options { [google.api.http] { get: "/v2/{name=projects/*/things/*}"
		additional_bindings { get: "/v2/shelves/{page_size}/things/{name}" } } } }
	method { name: "Patch" %[1]s options { [google.api.http] { patch: "/v2/{inner_thing.name=things/**}" body: "inner_thing" } } }
	method { name: "Sell" %[1]s options { [google.api.http] { post: "/v2/{name=things/*}:sell" body: "*" response_body: "inner_thing" } } }
	method { name: "Watch" %[1]s server_streaming: true options { [google.api.http] { get: "/v2/things" } } }
	method { name: "Bare" %[1]s } }`

var thing = func() protoreflect.MessageDescriptor {
	var file descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal(fmt.Appendf(nil, shopFile, `input_type: ".shop.Thing" output_type: ".shop.Thing"`), &file); err != nil {
		panic(err)
	}
	desc, err := protodesc.NewFile(&file, protoregistry.GlobalFiles)
	if err == nil {
		err = protoregistry.GlobalFiles.RegisterFile(desc)
	}
	if err != nil {
		panic(err)
	}
	return desc.Messages().Get(0)
}()

const aThing = `{"name":"projects/p/things/t"}`

func virtual(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func answering(httpStatus int, body string) *gcptest.Server {
	return &gcptest.Server{Fallback: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(httpStatus)
		_, _ = io.WriteString(w, body)
	})}
}

func dial(t *testing.T, target string, backend http.RoundTripper) *grpc.ClientConn {
	conn, err := grpc.NewClient(target, grpctest.Start(t, backend).DialOptions()...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func invoke(t *testing.T, conn *grpc.ClientConn, method, request string, opts ...grpc.CallOption) (*dynamicpb.Message, error) {
	in, out := dynamicpb.NewMessage(thing), dynamicpb.NewMessage(thing)
	if err := protojson.Unmarshal([]byte(request), in); err != nil {
		t.Fatal(err)
	}
	return out, conn.Invoke(t.Context(), "/shop.Shop/"+method, in, out, opts...)
}

func TestAnRPCBecomesItsRESTRequest(t *testing.T) {
	for _, c := range []struct{ name, target, method, request, want string }{
		{"other fields go in the query", "localhost", "Get", `{"name":"projects/p/things/t","pageSize":3,"tags":["a","b"],"innerThing":{"name":"n"}}`,
			"GET shop.googleapis.com/v2/projects/p/things/t?innerThing.name=n&pageSize=3&tags=a&tags=b "},
		{"a second binding, and an escaped slash", "localhost", "Get", `{"name":"a/b c","pageSize":7}`, "GET shop.googleapis.com/v2/shelves/7/things/a%2Fb%20c "},
		{"a field as the body", "localhost", "Patch", `{"innerThing":{"name":"things/a/b"},"pageSize":1}`,
			`PATCH shop.googleapis.com/v2/things/a/b?pageSize=1 {"name":"things/a/b"}`},
		{"all as the body", "localhost", "Sell", `{"name":"things/a","pageSize":1}`, `POST shop.googleapis.com/v2/things/a:sell {"name":"things/a","pageSize":1}`},
		{"a regional host is kept", "eu-shop.googleapis.com:443", "Get", aThing, "GET eu-shop.googleapis.com/v2/projects/p/things/t "},
	} {
		virtual(t, c.name, func(t *testing.T) {
			var got string
			cloud := &gcptest.Server{Fallback: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				got = fmt.Sprintf("%s %s%s %s", r.Method, r.Host, r.URL.RequestURI(), body)
			})}
			if _, err := invoke(t, dial(t, c.target, cloud), c.method, c.request); err != nil || got != c.want {
				t.Errorf("got %q and %v, want %q", got, err, c.want)
			}
		})
	}
}

func TestWhatCannotBeServedIsRefused(t *testing.T) {
	for method, want := range map[string]codes.Code{
		"Watch": codes.Unimplemented, "Bare": codes.Unimplemented, "Missing": codes.Unimplemented, "Sell": codes.InvalidArgument,
	} {
		virtual(t, method, func(t *testing.T) {
			cloud := answering(http.StatusOK, "{}")
			if _, err := invoke(t, dial(t, "localhost", cloud), method, aThing); status.Code(err) != want || len(cloud.Requests(gcptest.Match{})) > 0 {
				t.Errorf("got %v, want %v and no request", err, want)
			}
		})
	}
}

func TestAnAnswerBecomesAMessage(t *testing.T) {
	field := func(m protoreflect.Message, name protoreflect.Name) protoreflect.Value {
		return m.Get(m.Descriptor().Fields().ByName(name))
	}
	for _, name := range []string{"google.protobuf.Empty", "not.Linked"} {
		virtual(t, "an Any of "+name, func(t *testing.T) {
			url := "type.googleapis.com/" + name
			out, err := invoke(t, dial(t, "localhost", answering(http.StatusOK, `{"new":1,"extra":{"@type":"`+url+`","a":1}}`)), "Get", aThing)
			if got := field(field(out, "extra").Message(), "type_url").String(); err != nil || got != url {
				t.Errorf("got %q and %v", got, err)
			}
		})
	}
	virtual(t, "a body that is one field", func(t *testing.T) {
		out, err := invoke(t, dial(t, "localhost", answering(http.StatusOK, `{"name":"n"}`)), "Sell", `{"name":"things/a"}`)
		if err != nil || field(field(out, "inner_thing").Message(), "name").String() != "n" {
			t.Errorf("got %v and %v", out, err)
		}
	})
	virtual(t, "a body that does not fit is an error", func(t *testing.T) {
		if _, err := invoke(t, dial(t, "localhost", answering(http.StatusOK, `<html>`)), "Get", aThing); status.Code(err) != codes.Internal {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnErrorKeepsItsCodeAndDetails(t *testing.T) {
	for _, c := range []struct {
		name          string
		status        int
		body, message string
		want          codes.Code
	}{
		{"a named code", 400, `{"error":{"status":"FAILED_PRECONDITION","message":"m"}}`, "m", codes.FailedPrecondition},
		{"a reason", 403, `{"error":{"errors":[{"reason":"rateLimitExceeded"}],"message":"m"}}`, "m", codes.ResourceExhausted},
		{"a status", 409, `{"error":{"message":"m"}}`, "m", codes.Aborted},
		{"a page", 502, "<html>\xff", "<html>?", codes.Unavailable},
		{"nothing", 418, "", "I'm a teapot", codes.Unknown},
	} {
		virtual(t, c.name, func(t *testing.T) {
			_, err := invoke(t, dial(t, "localhost", answering(c.status, c.body)), "Get", aThing)
			if st := status.Convert(err); st.Code() != c.want || st.Message() != c.message {
				t.Errorf("got %v", err)
			}
		})
	}
	virtual(t, "a quota's details", func(t *testing.T) {
		cloud := new(gcptest.Server)
		cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit})
		_, err := invoke(t, dial(t, "localhost", cloud), "Get", aThing)
		var info errdetails.ErrorInfo
		details := append(status.Convert(err).Proto().GetDetails(), &anypb.Any{})
		if status.Code(err) != codes.ResourceExhausted || details[0].UnmarshalTo(&info) != nil || info.GetMetadata()["quota_limit_value"] != "1500" {
			t.Errorf("got %v with %v", err, details)
		}
	})
}

func TestAFaultReallyBreaksTheConnection(t *testing.T) {
	for name, kind := range map[string]gcptest.FaultKind{"reset": gcptest.Reset, "cut": gcptest.CutBody} {
		check := func(t *testing.T, cloud *gcptest.Server, conn *grpc.ClientConn) {
			cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: kind, Times: 1})
			var header, trailer metadata.MD
			_, err := invoke(t, conn, "Get", aThing, grpc.Header(&header), grpc.Trailer(&trailer))
			if status.Code(err) != codes.Unavailable || strings.Contains(err.Error(), "grpctest") || len(trailer) > 0 || (len(header) > 0) != (kind == gcptest.CutBody) {
				t.Errorf("got %v with the header %v and the trailer %v", err, header, trailer)
			}
			if _, err := invoke(t, conn, "Get", aThing); err != nil {
				t.Errorf("the next call got %v", err)
			}
		}
		virtual(t, name+" in memory", func(t *testing.T) {
			cloud := answering(http.StatusOK, aThing)
			check(t, cloud, dial(t, "localhost", cloud))
		})
		t.Run(name+" on loopback", func(t *testing.T) {
			cloud := answering(http.StatusOK, aThing)
			conn, err := grpc.NewClient(grpctest.Start(t, cloud).Listen(), grpc.WithTransportCredentials(insecure.NewCredentials()))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = conn.Close() }()
			check(t, cloud, conn)
		})
	}
}
