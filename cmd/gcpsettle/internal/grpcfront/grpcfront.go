// Package grpcfront serves a fake over gRPC, on the port where it serves REST.
package grpcfront

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // Google accepts compressed messages.
	"google.golang.org/grpc/status"

	"github.com/gcpsettle/gcpsettle/internal/transcode"
)

// A Fake answers REST requests, from a connection or from memory.
type Fake interface {
	http.Handler
	http.RoundTripper
}

// New returns a handler that turns each RPC into a REST request to fake, and gives
// it every other request as it is.
func New(fake Fake) http.Handler {
	rpcs := transcode.NewServer(transcode.Config{
		Backend:  routed{fake},
		Unlinked: "over gRPC the fake serves only " + served + ", so try a REST client",
		Reset:    unavailable,
		Cut:      unavailable,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			rpcs.ServeHTTP(w, r)
			return
		}
		fake.ServeHTTP(w, r)
	})
}

// routed turns the fake's 404 for a route that it lacks into a 501, which is UNIMPLEMENTED.
// A gRPC client would take NOT_FOUND for an answer about its resource.
type routed struct{ fake http.RoundTripper }

func (r routed) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.fake.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusNotFound {
		return resp, err
	}
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if err != nil {
		return nil, err
	}
	if bytes.Contains(body, []byte(" does not serve "+req.Method+" ")) {
		method, _ := grpc.Method(req.Context())
		resp.StatusCode = http.StatusNotImplemented
		body = fmt.Appendf(nil, "gcpsettle: the fake does not serve %s (%s %s)", method, req.Method, req.URL.Path)
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// unavailable stands in for a broken connection, which a handler cannot cause over HTTP/2.
func unavailable(grpc.ServerStream) error {
	return status.Error(codes.Unavailable, "gcpsettle: the fake dropped the call")
}

// NewServer returns a server that speaks HTTP/1.1 and, as gRPC does without TLS,
// HTTP/2 with prior knowledge.
func NewServer(handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}
