package proxy_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/proxy"
)

// serveGRPC returns a proxy in front of a server, a connection through that proxy, and the server's own address.
func serveGRPC(t *testing.T, register func(*grpc.Server)) (*rig, *grpc.ClientConn, string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	r := startRig(t, proxy.NewNetwork(lookUp(nil), nil, &url.URL{Scheme: "http", Host: listener.Addr().String()}))
	conn, err := grpc.NewClient("passthrough:///pubsub.googleapis.com:443",
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: r.roots})),
		grpc.WithContextDialer(func(_ context.Context, address string) (net.Conn, error) {
			conn, _ := r.open("CONNECT "+address, r.password())
			return conn, nil
		}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return r, conn, listener.Addr().String()
}

func TestARealGRPCClientGetsAnswersAndStatuses(t *testing.T) {
	r, conn, _ := serveGRPC(t, func(s *grpc.Server) { grpc_health_v1.RegisterHealthServer(s, health.NewServer()) })
	client := grpc_health_v1.NewHealthClient(conn)
	// An error with no message is a header alone, and splitting it is a race.
	for range 200 {
		for service, want := range map[string]codes.Code{"": codes.OK, "missing": codes.NotFound} {
			if _, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service}); status.Code(err) != want {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
	}
	if got := r.relay.Calls().GRPC; got != 400 {
		t.Errorf("%d calls were counted as unchecked, want 400", got)
	}
}

// operations refuses every other call, and gives each a header and a trailer.
type operations struct {
	longrunningpb.UnimplementedOperationsServer
	calls atomic.Int64
}

func (o *operations) GetOperation(ctx context.Context, req *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	if o.calls.Add(1)%2 == 1 {
		return nil, status.Error(codes.ResourceExhausted, "Too many requests")
	}
	md, _ := metadata.FromIncomingContext(ctx)
	_, limited := ctx.Deadline()
	_ = grpc.SetTrailer(ctx, metadata.Pairs("echo-bin", md.Get("own-bin")[0], "limited", strconv.FormatBool(limited)))
	if strings.HasSuffix(req.GetName(), "header") {
		_ = grpc.SetHeader(ctx, metadata.Pairs("early", "yes"))
	}
	if strings.HasPrefix(req.GetName(), "missing") {
		failure, _ := status.New(codes.NotFound, "100% nicht da: ü").WithDetails(&errdetails.ErrorInfo{Reason: "GONE"})
		return nil, failure.Err()
	}
	return &longrunningpb.Operation{Name: req.GetName()}, nil
}

func TestAResentRPCGivesWhatADirectOneWould(t *testing.T) {
	t.Parallel()
	r, conn, address := serveGRPC(t, func(s *grpc.Server) { longrunningpb.RegisterOperationsServer(s, new(operations)) })
	direct, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = direct.Close() }()
	ask := func(conn *grpc.ClientConn, name string) string {
		ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), "own-bin", "\x00\xff", "x-goog-api-client", "gapic/1"), time.Minute)
		defer cancel()
		var header, trailer metadata.MD
		op, err := longrunningpb.NewOperationsClient(conn).GetOperation(ctx, &longrunningpb.GetOperationRequest{Name: name}, grpc.Header(&header), grpc.Trailer(&trailer))
		return fmt.Sprintf("%q %v %v %q %q", op.GetName(), err, status.Convert(err).Details(), map[string][]string(header), map[string][]string(trailer))
	}
	for _, name := range []string{"operations/o", "operations/with-header", "missing", "missing-with-header"} {
		ask(direct, name) // which is refused
		if want, got := ask(direct, name), ask(conn, name); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	if got := r.relay.Calls(); got.Total != 4 || got.Resent != 4 {
		t.Errorf("got %+v", got)
	}
}

func TestALostConnectionIsUnavailableToAGRPCClient(t *testing.T) {
	var server *grpc.Server
	_, conn, _ := serveGRPC(t, func(s *grpc.Server) {
		server = s
		grpc_health_v1.RegisterHealthServer(s, health.NewServer())
	})
	client := grpc_health_v1.NewHealthClient(conn)
	stream, err := client.Watch(t.Context(), new(grpc_health_v1.HealthCheckRequest))
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		t.Fatal(err)
	}
	server.Stop()
	_, inStream := stream.Recv()
	_, whileDown := client.Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
	if status.Code(inStream) != codes.Unavailable || status.Code(whileDown) != codes.Unavailable {
		t.Errorf("got %v in a stream, and then %v", inStream, whileDown)
	}
}
