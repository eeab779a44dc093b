package grpcadapter

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/engine"
)

// RESTForm returns what a request to a host would be over REST.
func (all Bindings) RESTForm(req protoreflect.Message, host string, header http.Header) apicall.Request {
	b := all.bindingFor(req)
	form := apicall.Request{Verb: b.verb, Header: header, URL: &url.URL{Scheme: "https", Host: host, RawQuery: queryOf(b, req)}}
	apiurl.SetPath(form.URL, b.expand(req))
	if b.body != "" {
		form.GetBody = bodyOf(b, req)
	}
	return form
}

// describe works out what the RPC is.
func (c *call) describe(ctx context.Context) {
	header, _ := metadata.FromOutgoingContext(ctx)
	c.Description = apicall.Describe(c.method.bindings.RESTForm(c.req.ProtoReflect(), c.method.hostOn(c.conn), http.Header(header)))
	if c.conn != nil {
		c.Target = c.conn.Target()
	}

	// The answer's type is surer than the route table, which lacks some APIs.
	// Only the table says that an operation inside the answer is the call's own.
	route := &c.Route
	route.Starts = c.method.dialect != "" && !route.Pass && route.Wrapped == (c.method.wrapped != nil)
	if !route.Starts {
		route.Pass = true
		return
	}
	c.Dialect = c.method.dialect
	if route.Name == "" {
		route.Name = string(c.method.descriptor.Parent().Name() + "." + c.method.descriptor.Name())
	}
}

// queryOf returns the request's singular fields that are in neither the path nor the
// body. Of a read, only the filter matters.
func queryOf(b *binding, req protoreflect.Message) (query string) {
	if b.body == "*" {
		return ""
	}
	add := func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		inPath := slices.ContainsFunc(b.variables, func(v variable) bool { return v.fields[0] == field })
		if !inPath && string(field.Name()) != b.body {
			query = withParam(query, field.JSONName(), field, value)
		}
		return true
	}
	if b.verb != "GET" {
		req.Range(add)
	} else if filter := req.Descriptor().Fields().ByName("filter"); filter != nil && req.Has(filter) {
		add(filter, req.Get(filter))
	}
	return query
}

// withParam adds a field to a query. A message's fields get dotted names, as Firestore's
// precondition "currentDocument.exists" has.
func withParam(query, name string, field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch {
	case field.Cardinality() == protoreflect.Repeated:
	case field.Message() == nil:
		query = apiurl.Join(query, name+"="+url.QueryEscape(value.String()))
	default:
		value.Message().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			query = withParam(query, name+"."+field.JSONName(), field, value)
			return true
		})
	}
	return query
}

// bodyOf returns the body as JSON, which few calls ever need.
func bodyOf(b *binding, req protoreflect.Message) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) {
		body := req
		if field := req.Descriptor().Fields().ByName(protoreflect.Name(b.body)); field != nil && field.Message() != nil && field.Cardinality() != protoreflect.Repeated {
			body = req.Get(field).Message()
		}
		data, err := ToJSON(body.Interface())
		return io.NopCloser(bytes.NewReader(data)), err
	}
}

// Prepare drops a field mask that could hide a failure, and adds a request_id.
func (c *call) Prepare(s *engine.Settings, newID func() string) {
	if s.MayWaitFor(&c.Description) && c.Masked() {
		c.Unmask()
		c.unmasked = true
	}
	if c.Route.Read {
		return
	}
	field := c.method.input.Fields().ByName("request_id")
	if !isString(field) || !c.Route.QueryKey && !c.Route.BodyKey && (c.Route.Listed || !isDeclaredKey(field)) {
		c.Route.BodyKey = false
		return
	}
	id := c.own.ProtoReflect().Get(field).String()
	if id == "" && !s.NoRequestIDs {
		id = newID()
		c.req = withField(c.own, field, id)
	}
	c.Keyed = apicall.IsRequestID(id)
}

// isDeclaredKey reports whether a field is marked as AIP-155 asks of a request ID.
func isDeclaredKey(field protoreflect.FieldDescriptor) bool {
	info, _ := proto.GetExtension(field.Options(), annotations.E_FieldInfo).(*annotations.FieldInfo)
	return info.GetFormat() == annotations.FieldInfo_UUID4
}

// withField returns a shallow copy of a request with a field set. The caller's own
// must stay as it is: sent again with our ID in it, it would be ignored.
func withField(req proto.Message, field protoreflect.FieldDescriptor, text string) proto.Message {
	from := req.ProtoReflect()
	copied := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		copied.Set(field, value)
		return true
	})
	copied.SetUnknown(from.GetUnknown())
	copied.Set(field, protoreflect.ValueOfString(text))
	return copied.Interface()
}

// metadataOf returns a context's metadata without any field mask. Routing parameters,
// unless they are empty, replace those that it has, since a server would get both.
func metadataOf(ctx context.Context, routing string) metadata.MD {
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	md.Delete("x-goog-fieldmask")
	if routing != "" {
		md.Set("x-goog-request-params", routing)
	}
	return md
}
