// Package transcode serves a REST backend over gRPC, for package grpctest and for
// "gcpsettle fake". It turns each RPC into the request that Google would take for it,
// by the descriptors that the program links, and turns the answer back.
package transcode

import (
	"net/http"
	"sync"

	"google.golang.org/grpc"
)

// maxRequest is above what any of Google's APIs accepts.
const maxRequest = 1 << 30

// Config says what to serve. Every field is needed.
type Config struct {
	// Backend answers as Google's REST APIs do.
	Backend http.RoundTripper
	// Unlinked is the advice for the caller of a method that has no descriptor.
	Unlinked string
	// Reset ends an RPC that Backend did not answer, and Cut one whose answer broke off.
	Reset, Cut func(grpc.ServerStream) error
}

type server struct {
	Config
	methods    sync.Map // a method's full name to its *method
	operations sync.Map // an operation's name to the api that started it
}

// NewServer returns a server for every unary method that has a REST form.
func NewServer(config Config) *grpc.Server {
	s := &server{Config: config}
	return grpc.NewServer(grpc.UnknownServiceHandler(s.handle), grpc.MaxRecvMsgSize(maxRequest), grpc.WaitForHandlers(true))
}
