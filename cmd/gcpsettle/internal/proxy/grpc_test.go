package proxy_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/proxy"
)

func TestARealGRPCClientGetsAnswersAndStatuses(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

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
	defer func() { _ = conn.Close() }()
	client := grpc_health_v1.NewHealthClient(conn)
	// An error with no message is a header alone, and splitting it is a race.
	for range 200 {
		for service, want := range map[string]codes.Code{"": codes.OK, "missing": codes.NotFound} {
			if _, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service}); status.Code(err) != want {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
	}
	if got := r.proxy.GRPCCalls(); got != 400 {
		t.Errorf("%d calls were counted as unchecked, want 400", got)
	}
}
