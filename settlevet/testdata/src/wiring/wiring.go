package wiring

import (
	"context"
	"net/http"

	redis "cloud.google.com/go/redis/apiv1"
	"cloud.google.com/go/storage"
	"github.com/gcpsettle/gcpsettle/transport"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"
)

var ctx context.Context

func onREST() {
	compute.NewService(ctx, transport.GRPC())  // want `^transport.GRPC does nothing for compute.NewService, which makes a REST client`
	redis.NewRESTClient(ctx, transport.GRPC()) // want `makes a REST client`
	storage.NewClient(ctx, transport.GRPC())   // want `makes a REST client`
	redis.NewClient(ctx, transport.GRPC())
	storage.NewGRPCClient(ctx, transport.GRPC())
}

func sharedByBothKinds() {
	opts := []option.ClientOption{transport.GRPC()} // want `does nothing for compute.NewService`
	redis.NewClient(ctx, opts...)
	compute.NewService(ctx, opts...)
}

func besideConnection(conn any, opts []option.ClientOption) {
	opts = append(opts, option.WithGRPCConn(conn))
	redis.NewClient(ctx, append(opts, transport.GRPC())...) // want `beside option.WithGRPCConn.*UnaryClientInterceptor`
}

func insteadOfConnection(conn any) {
	var opts []option.ClientOption
	if conn != nil {
		opts = append(opts, option.WithGRPCConn(conn))
	} else {
		opts = append(opts, transport.GRPC())
	}
	redis.NewClient(ctx, opts...)
}

func storageCredentials(unknown *http.Client, more []option.ClientOption) {
	creds := option.WithCredentialsFile("deployer.json")
	hc, _ := transport.NewClient(ctx, transport.WithClientOptions(creds))
	storage.NewClient(ctx, option.WithHTTPClient(hc))                                // want `signs URLs as your default account`
	storage.NewClient(ctx, option.WithHTTPClient(unknown), option.WithEndpoint("e")) // want `without credentials`
	storage.NewClient(ctx, option.WithHTTPClient(hc), creds)
	storage.NewClient(ctx, append(more, option.WithHTTPClient(hc))...)
	compute.NewService(ctx, option.WithHTTPClient(hc))

	byDefault, _ := transport.NewClient(ctx, transport.NoWait())
	storage.NewClient(ctx, option.WithHTTPClient(byDefault))
}
