package rpc

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"cloud.google.com/go/sql/apiv1/sqlpb"
	"google.golang.org/protobuf/proto"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// A poller sends the library's REST polls of one operation as RPCs. Some APIs have no other way.
type poller struct {
	base   http.RoundTripper
	method *method // that started it
	name   string  // of a google.longrunning operation, which its path does not always show
}

// Poller returns what sends the polls of the operation that the call has started. It has no long poll.
func (c *Call) Poller() http.RoundTripper {
	p := &poller{base: c.base, method: c.method}
	if len(c.answers) > 0 {
		p.name = c.answers[len(c.answers)-1].name
	}
	return p
}

// A query is the RPC of a poll.
type query struct {
	method  string
	request proto.Message
	routing url.Values
	answer  string // a key of messages
}

func (p *poller) RoundTrip(poll *http.Request) (*http.Response, error) {
	q := p.queryFor(poll.URL)
	message, err := proto.Marshal(q.request)
	if err != nil {
		return nil, err
	}
	req := (&http.Request{
		Method: http.MethodPost, URL: &url.URL{Scheme: poll.URL.Scheme, Host: poll.URL.Host, Path: q.method}, Header: poll.Header.Clone(), ProtoMajor: 2,
	}).WithContext(poll.Context())
	req.Header.Set("Content-Type", "application/grpc")
	req.Header.Set("Te", "trailers")
	req.Header.Set("X-Goog-Request-Params", q.routing.Encode())
	a, err := exchange(p.base, req, frameOf(message), answerType{name: q.answer})
	if err != nil {
		return nil, err
	}
	_ = a.own.Body.Close()
	a.rest.Request = poll
	return &a.rest, nil
}

func (p *poller) queryFor(poll *url.URL) query {
	_, _, below := apiurl.SplitVersion(poll.Path)
	name, pkg := strings.TrimPrefix(below, "/"), "/"+string(p.method.pkg)
	switch p.method.answer.name {
	case "container":
		return gkeQuery(pkg+".ClusterManager/", strings.Replace(name, "/zones/", "/locations/", 1)) // the fields for zones are deprecated
	case "sql":
		project, _ := apiurl.Scope(poll.Path)
		request := &sqlpb.SqlOperationsGetRequest{Project: project, Operation: path.Base(name)}
		if location := poll.Query().Get("location"); location != "" {
			request.Location = location
		}
		return query{pkg + ".SqlOperationsService/Get", request, url.Values{"project": {project}, "operation": {request.Operation}}, "sql"}
	}
	return query{"/google.longrunning.Operations/GetOperation", &longrunningpb.GetOperationRequest{Name: p.name}, url.Values{"name": {p.name}}, "longrunning"}
}

// gkeQuery reads an operation, or the cluster or pool that it has made.
func gkeQuery(service, name string) query {
	routing := url.Values{"name": {name}}
	switch path.Base(path.Dir(name)) {
	case "clusters":
		return query{service + "GetCluster", &containerpb.GetClusterRequest{Name: name}, routing, "cluster"}
	case "nodePools":
		return query{service + "GetNodePool", &containerpb.GetNodePoolRequest{Name: name}, routing, "nodePool"}
	}
	return query{service + "GetOperation", &containerpb.GetOperationRequest{Name: name}, routing, "container"}
}
