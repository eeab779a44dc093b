package transport

import (
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/gcpsettle/gcpsettle/internal/grpcadapter"
)

// GRPC returns an option for the gRPC clients in cloud.google.com/go, which settles,
// resends and throttles their unary calls. Streams pass through.
//
//	client, err := container.NewClusterManagerClient(ctx, transport.GRPC())
//
// Those clients give most calls a short deadline if they have none, and nothing
// tells it from the caller's own. So with a deadline of ten minutes or less, an
// operation that outlasts it is handed back running, for the client's Wait. Give a
// longer deadline to have the operation finished, or [StrictDeadlines] for an error.
//
// The option is silently ignored beside option.WithGRPCConn: dial that connection
// with [UnaryClientInterceptor]. If an option is bad, every call fails unsent and says why.
func GRPC(opts ...Option) option.ClientOption {
	return option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(UnaryClientInterceptor(opts...)))
}

// UnaryClientInterceptor is [GRPC] for a connection that you dial yourself. Give it
// to grpc.WithChainUnaryInterceptor. Interceptors that follow it in the chain see
// each resend and poll. Methods that are not Google's pass through.
func UnaryClientInterceptor(opts ...Option) grpc.UnaryClientInterceptor {
	return (&grpcadapter.Interceptor{Engine: engineFor("gRPC", opts)}).Intercept
}
