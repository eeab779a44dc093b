package grpctest

import (
	"bytes"
	"net"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// cutMark is where a connection that is being cut ends.
const cutMark = "grpctest cuts the connection here."

// A listener makes connections that a handler can break. A status that only
// imitated a break would come with trailers, and a client can tell the two apart.
type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c}, nil
}

type conn struct {
	net.Conn
	cutting atomic.Bool
}

// A peerAddr carries a connection to its handlers.
type peerAddr struct {
	net.Addr
	conn *conn
}

func (c *conn) RemoteAddr() net.Addr { return peerAddr{c.Conn.RemoteAddr(), c} }

func (c *conn) Write(p []byte) (int, error) {
	if c.cutting.Load() {
		if at := bytes.Index(p, []byte(cutMark)); at >= 0 {
			n, _ := c.Conn.Write(p[:at])
			_ = c.Close()
			return n, net.ErrClosed
		}
	}
	return c.Conn.Write(p)
}

func connOf(stream grpc.ServerStream) *conn {
	p, _ := peer.FromContext(stream.Context())
	return p.Addr.(peerAddr).conn
}

// errBroken ends a handler whose caller can no longer hear it.
var errBroken = status.Error(codes.Unavailable, "grpctest: the connection is broken")

// reset breaks a stream's connection with no answer.
func reset(stream grpc.ServerStream) error {
	c := connOf(stream)
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.Close()
	return errBroken
}

// cut sends a stream's header and the start of a message, and breaks its connection.
func cut(stream grpc.ServerStream) error {
	connOf(stream).cutting.Store(true)
	// One of the two marks is whole, wherever a frame or a write ends.
	if err := stream.SendMsg(wrapperspb.String(strings.Repeat(cutMark, 2))); err == nil {
		<-stream.Context().Done()
	}
	return errBroken
}
