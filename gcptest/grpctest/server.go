// Package grpctest serves the fake of package gcptest over gRPC.
//
// It turns each RPC into the REST request that Google would take for it, by the
// descriptors that your client already links, and turns the answer back. So REST
// and gRPC clients see one state, and meet the same plans, quotas and faults:
//
//	cloud := new(gcptest.Server)
//	client, err := container.NewClusterManagerClient(ctx, grpctest.Start(t, cloud).ClientOptions()...)
//
// Rules and handlers see REST methods and paths, with the RPC's metadata as the header,
// and answer in JSON. A method that streams or has no REST form gets UNIMPLEMENTED.
//
// An error becomes a status with the same code, message and details. If it names no
// code, its reason or HTTP status decides: a 403 rateLimitExceeded is RESOURCE_EXHAUSTED,
// and a bare 409 is ABORTED. An Any of a type that is not linked in has no fields.
//
// A Reset or a CutBody really breaks the connection, so every call in flight on it gets
// UNAVAILABLE. The client reconnects at its next call.
//
// An RPC of google.longrunning.Operations, IAMPolicy or Locations goes to the API that
// started the operation, or else to the client's endpoint. It has the path that most APIs
// give it, so GetIamPolicy is a GET.
//
// Google's clients send a quota project only with credentials, so put
// x-goog-user-project in the call's metadata instead.
package grpctest

import (
	"context"
	"net"
	"net/http"
	"sync"
	"testing"

	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/test/bufconn"

	"github.com/gcpsettle/gcpsettle/internal/transcode"
)

const pipeSize = 32 << 10

// Server is a gRPC server for every unary method that has a REST form. It checks
// no credentials.
type Server struct {
	t       testing.TB
	grpc    *grpc.Server
	memory  *bufconn.Listener
	serving sync.WaitGroup
}

// Start serves backend in memory until the test ends. The backend is a
// *gcptest.Server, or a script of your own that answers as Google's REST APIs do.
// If it returns an error, or a body that cannot be read, the connection breaks.
//
// Under testing/synctest, call Start inside the bubble, and close each client
// before the test ends.
func Start(t testing.TB, backend http.RoundTripper) *Server {
	t.Helper()
	if backend == nil {
		t.Fatal("grpctest: the backend is nil; pass a *gcptest.Server")
	}
	s := &Server{t: t, memory: bufconn.Listen(pipeSize)}
	s.grpc = transcode.NewServer(transcode.Config{Backend: backend, Unlinked: "import its generated package", Reset: reset, Cut: cut})
	t.Cleanup(func() {
		s.grpc.Stop()
		s.serving.Wait()
	})
	s.serve(s.memory)
	return s
}

func (s *Server) serve(l net.Listener) {
	s.serving.Go(func() { _ = s.grpc.Serve(listener{l}) }) // It ends only at Stop.
}

// ClientOptions connects a cloud.google.com/go client to the server in memory,
// with no credentials, whatever the client's endpoint. The result ends with more.
func (s *Server) ClientOptions(more ...option.ClientOption) []option.ClientOption {
	opts := []option.ClientOption{option.WithoutAuthentication()}
	for _, opt := range s.DialOptions() {
		opts = append(opts, option.WithGRPCDialOption(opt))
	}
	return append(opts, more...)
}

// DialOptions does the same for a connection that you make with [grpc.NewClient].
func (s *Server) DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithResolvers(noLookup{}),
		grpc.WithNoProxy(),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.memory.DialContext(ctx) }),
	}
}

// Listen also serves on a free port of 127.0.0.1, without TLS, and returns its
// address. A socket does not work on virtual time. Give the client
// option.WithoutAuthentication and insecure.NewCredentials.
func (s *Server) Listen() string {
	s.t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatalf("grpctest: %v", err)
	}
	s.serve(l)
	return l.Addr().String()
}

// noLookup stands in for DNS. A client can then keep Google's host as its
// endpoint, which is all that tells whose mixin it calls.
type noLookup struct{}

func (noLookup) Scheme() string                        { return "dns" }
func (noLookup) ResolveNow(resolver.ResolveNowOptions) {}
func (noLookup) Close()                                {}

func (r noLookup) Build(target resolver.Target, cc resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	return r, cc.UpdateState(resolver.State{Addresses: []resolver.Address{{Addr: target.Endpoint()}}})
}
