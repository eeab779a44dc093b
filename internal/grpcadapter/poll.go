package grpcadapter

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
)

const (
	// longPollHold is how long the server is asked to hold a long poll.
	longPollHold = time.Minute
	// minPollLimit is the size of answer that a poll always accepts. A caller
	// that never waited has had no reason to allow for a finished operation.
	minPollLimit = 64 << 20
)

// A query is the RPC of one poll.
type query struct {
	method  *method
	req     protoreflect.Message
	routing string

	path  string // of the poll that it was made for
	reply protoreflect.MessageType
	md    metadata.MD
	opts  []grpc.CallOption
}

// Poll sends a poll as an RPC on the call's connection, with the call's credentials.
func (c *call) Poll(ctx context.Context, poll *apicall.Description) apicall.Answer {
	if !c.prepareQuery(ctx, poll) {
		// As when the caller may not read a target, that is a warning and no failure.
		answer := answerOf(http.StatusForbidden, http.NoBody, nil)
		answer.Verdict = &refusal.Verdict{Message: "the client has no method that reads " + poll.URL.Path}
		return answer
	}
	return poll.WithinTimeout(metadata.NewOutgoingContext(ctx, c.query.md), c.sendQuery)
}

func (c *call) sendQuery(ctx context.Context) apicall.Answer {
	q := c.query
	reply := q.reply.New().Interface()
	if err := c.invoke(ctx, q.method.name, q.req.Interface(), reply, c.conn, q.opts...); err != nil {
		return c.failure(ctx, err, false)
	}
	own := c.isOwnOperation(reply)
	if own && c.method.wrapped == nil && proto.Equal(reply, c.operation()) {
		return c.lastJSON // most polls bring no news, and its JSON is made already
	}
	answer := answerOf(http.StatusOK, apicall.NewBody(ToJSON(reply)), nil)
	if own {
		c.latest, c.lastJSON = reply, answer
	}
	return answer
}

// prepareQuery makes c.query the RPC of a poll, and reports whether there is one.
// Most polls repeat the last.
func (c *call) prepareQuery(ctx context.Context, poll *apicall.Description) bool {
	if c.query != nil && c.query.path == poll.URL.Path {
		return true
	}
	q, ok := c.queryFor(poll)
	if ok {
		q.path, q.reply, q.md, q.opts = poll.URL.Path, typeOf(q.method.output), metadataOf(ctx, q.routing), pollOptions(c.opts)
		c.query = &q
	}
	return ok
}

// isOwnOperation reports whether a poll's answer is news of the call's operation.
func (c *call) isOwnOperation(answer proto.Message) bool {
	if !isOfType(answer, c.method.operation) {
		return false
	}
	if name := nameOf(answer); name != "" {
		return apiurl.Last(name) == apiurl.Last(nameOf(c.started()))
	}
	return proto.Size(answer) > 0
}

// inZone finds the zone that GKE's links have where its requests have a location.
var inZone = regexp.MustCompile(`^(/[^/]+/projects/[^/]+)/zones/`)

// queryFor finds the RPC whose REST form is the poll.
func (c *call) queryFor(poll *apicall.Description) (query, bool) {
	path := apiurl.PathOf(poll.URL)
	if c.Dialect == "longrunning" && (!isDone(c.operation()) || strings.HasSuffix(path, "/"+nameOf(c.started()))) {
		return c.longrunningQuery(poll.Route.LongPoll)
	}
	if c.Dialect == "container" {
		path = inZone.ReplaceAllString(path, "$1/locations/") // the fields for zones are deprecated
	}
	for _, m := range c.interceptor.gettersBeside(c.method) {
		for i := range m.bindings {
			if values, ok := m.bindings[i].match(path); ok && m.bindings[i].verb == poll.Verb {
				return newQuery(m, &m.bindings[i], values, poll.URL.RawQuery), true
			}
		}
	}
	return query{}, false
}

func newQuery(m *method, b *binding, values []string, params string) query {
	q := query{method: m, req: typeOf(m.input).New()}
	for i, v := range b.variables {
		q.req.Set(v.fields[0], protoreflect.ValueOfString(values[i]))
		q.routing = apiurl.Join(q.routing, v.name+"="+url.QueryEscape(values[i]))
	}
	for name, value := range apiurl.Params(params) {
		if field := m.input.Fields().ByJSONName(name); isString(field) && !q.req.Has(field) {
			q.req.Set(field, protoreflect.ValueOfString(apiurl.Unescape(value)))
		}
	}
	return q
}

// longrunningQuery needs no path: over gRPC, every API has the same getter.
func (c *call) longrunningQuery(long bool) (query, bool) {
	name := "/google.longrunning.Operations/GetOperation"
	if long {
		name = "/google.longrunning.Operations/WaitOperation"
	}
	m := c.interceptor.methodNamed(name)
	if m == nil {
		return query{}, false
	}
	q := newQuery(m, &m.bindings[0], []string{nameOf(c.started())}, "")
	if long {
		q.req.Set(m.input.Fields().ByName("timeout"), protoreflect.ValueOfMessage(durationpb.New(longPollHold).ProtoReflect()))
	}
	if c.isRegionalBuild() {
		q.routing = "" // so the call's own stays
	}
	return q, true
}

// isRegionalBuild reports whether only the call's routing says where its operation is.
// A build's operation has no region in its name, and the global service does not find it.
func (c *call) isRegionalBuild() bool {
	routing := apiurl.Header(c.Header, "X-Goog-Request-Params", "x-goog-request-params")
	_, regional := apiurl.Param(routing, "location")
	return c.Service == "cloudbuild" && regional && !strings.Contains(nameOf(c.started()), "/locations/")
}

// pollOptions returns the call's options, without those that report on its own RPC.
func pollOptions(opts []grpc.CallOption) []grpc.CallOption {
	kept, limit := make([]grpc.CallOption, 0, len(opts)+1), minPollLimit
	for _, opt := range opts {
		switch opt := opt.(type) {
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption:
		case grpc.MaxRecvMsgSizeCallOption:
			limit = max(limit, opt.MaxRecvMsgSize)
		default:
			kept = append(kept, opt)
		}
	}
	return slices.Clip(append(kept, grpc.MaxCallRecvMsgSize(limit)))
}

// operation returns the call's operation as it was last seen.
func (c *call) operation() proto.Message {
	if c.latest != nil {
		return c.latest
	}
	return c.started()
}

// started returns the operation in the call's reply, as a part of it.
func (c *call) started() proto.Message {
	if c.method.wrapped == nil {
		return c.reply
	}
	return c.reply.ProtoReflect().Get(c.method.wrapped).Message().Interface()
}

func typeOf(descriptor protoreflect.MessageDescriptor) protoreflect.MessageType {
	if linked, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName()); err == nil {
		return linked
	}
	return dynamicpb.NewMessageType(descriptor)
}

func nameOf(message proto.Message) string {
	if field := message.ProtoReflect().Descriptor().Fields().ByName("name"); isString(field) {
		return message.ProtoReflect().Get(field).String()
	}
	return ""
}

func isDone(longrunning proto.Message) bool {
	op := longrunning.ProtoReflect()
	return op.Get(op.Descriptor().Fields().ByName("done")).Bool()
}
