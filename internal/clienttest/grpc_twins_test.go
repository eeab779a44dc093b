package clienttest

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	// Each blank import gives some cases or recordings their twins.
	_ "cloud.google.com/go/ai/generativelanguage/apiv1beta/generativelanguagepb"
	_ "cloud.google.com/go/alloydb/apiv1beta/alloydbpb"
	_ "cloud.google.com/go/firestore/apiv1/admin/adminpb"
	_ "cloud.google.com/go/functions/apiv1/functionspb"
	_ "cloud.google.com/go/functions/apiv2/functionspb"
	_ "cloud.google.com/go/kms/apiv1/kmspb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	_ "cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	_ "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	_ "cloud.google.com/go/redis/apiv1beta1/redispb"
	_ "cloud.google.com/go/run/apiv2/runpb"
	_ "cloud.google.com/go/secretmanager/apiv1/secretmanagerpb"
	_ "cloud.google.com/go/sql/apiv1beta4/sqlpb"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/gcpsettle/gcpsettle/gcptest/grpctest"
)

// A twin is the RPC that stands for a REST method.
type twin struct {
	method     protoreflect.MethodDescriptor
	verb, body string
	path       *regexp.Regexp
	variables  []string // the fields that the path's groups fill
}

var pathVariable = regexp.MustCompile(`\{([^=}]+)(?:=([^}]+))?\}`)

// twins returns those that are linked, by host.
var twins = sync.OnceValue(func() map[string][]twin {
	all := map[string][]twin{}
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			host, _ := proto.GetExtension(service.Options(), annotations.E_DefaultHost).(string)
			// Compute has descriptors, but Google does not serve it over gRPC.
			for j := 0; j < service.Methods().Len() && host != "compute.googleapis.com"; j++ {
				all[host] = append(all[host], twinsOf(service.Methods().Get(j))...)
			}
		}
		return true
	})
	return all
})

func twinsOf(method protoreflect.MethodDescriptor) (all []twin) {
	first, _ := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
	for _, rule := range append([]*annotations.HttpRule{first}, first.GetAdditionalBindings()...) {
		for verb, template := range map[string]string{
			"GET": rule.GetGet(), "POST": rule.GetPost(), "PUT": rule.GetPut(), "PATCH": rule.GetPatch(), "DELETE": rule.GetDelete(),
		} {
			if template == "" || method.IsStreamingServer() || method.IsStreamingClient() {
				continue
			}
			w := twin{method: method, verb: verb, body: rule.GetBody()}
			w.path = regexp.MustCompile("^" + pathVariable.ReplaceAllStringFunc(template, func(text string) string {
				parts := pathVariable.FindStringSubmatch(text)
				w.variables = append(w.variables, parts[1])
				return "(" + strings.NewReplacer("**", "[^:]+", "*", "[^/:]+").Replace(cmp.Or(parts[2], "*")) + ")"
			}) + "$")
			all = append(all, w)
		}
	}
	return all
}

// An rpc is a REST request as gRPC has it.
type rpc struct {
	host, name string
	in, out    proto.Message
	result     string // the type that its operation ends with
}

// rpcFor returns the RPC for a REST request, if its method has a linked twin.
func rpcFor(t *testing.T, verb, rawURL, body string) (rpc, bool) {
	u, err := url.Parse(rawURL)
	must(t, err)
	for _, w := range twins()[u.Hostname()] {
		values := w.path.FindStringSubmatch(u.Path)
		if values == nil || w.verb != verb {
			continue
		}
		in := emptyMessage(t, w.method.Input())
		if body != "" && w.body != "" {
			if w.body != "*" {
				body = `{"` + w.body + `":` + body + `}`
			}
			must(t, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(body), in))
		}
		for name, value := range u.Query() {
			if field := w.method.Input().Fields().ByJSONName(name); field != nil && field.Kind() == protoreflect.StringKind && !field.IsList() {
				setText(in.ProtoReflect(), string(field.Name()), value[0])
			}
		}
		for i, name := range w.variables {
			setText(in.ProtoReflect(), name, values[i+1])
		}
		info, _ := proto.GetExtension(w.method.Options(), longrunningpb.E_OperationInfo).(*longrunningpb.OperationInfo)
		result := info.GetResponseType()
		if !strings.Contains(result, ".") {
			result = string(w.method.ParentFile().Package()) + "." + result
		}
		name := "/" + string(w.method.Parent().FullName()) + "/" + string(w.method.Name())
		return rpc{u.Hostname(), name, in, emptyMessage(t, w.method.Output()), result}, true
	}
	return rpc{}, false
}

func emptyMessage(t *testing.T, desc protoreflect.MessageDescriptor) proto.Message {
	linked, err := protoregistry.GlobalTypes.FindMessageByName(desc.FullName())
	must(t, err)
	return linked.New().Interface()
}

func setText(m protoreflect.Message, dotted, value string) {
	name, rest, nested := strings.Cut(dotted, ".")
	if field := m.Descriptor().Fields().ByName(protoreflect.Name(name)); nested {
		setText(m.Mutable(field).Message(), rest, value)
	} else {
		m.Set(field, protoreflect.ValueOfString(value))
	}
}

// send makes the RPC on a connection of its own to backend.
func (r rpc) send(ctx context.Context, t *testing.T, backend http.RoundTripper, opts ...grpc.DialOption) error {
	conn, err := grpc.NewClient(r.host+":443", append(grpctest.Start(t, backend).DialOptions(), opts...)...)
	must(t, err)
	defer func() { _ = conn.Close() }()
	return conn.Invoke(ctx, r.name, r.in, r.out)
}
