package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"
)

// handshakeRecord is the first byte that a TLS client sends.
const handshakeRecord = 0x16

// A helloConn is a client's connection whose first bytes are looked at, and then read again.
type helloConn struct {
	net.Conn
	// heard is closed once the client has spoken or gone. The rest may be used only then.
	heard      chan struct{}
	serverName string // in its TLS hello, if it sent one
	start      bytes.Buffer
}

func awaitHello(conn net.Conn) *helloConn {
	c := &helloConn{Conn: conn, heard: make(chan struct{})}
	go c.readHello()
	return c
}

func (c *helloConn) readHello() {
	defer close(c.heard)
	source := io.TeeReader(c.Conn, &c.start)
	var first [1]byte
	if _, err := io.ReadFull(source, first[:]); err != nil || first[0] != handshakeRecord {
		return
	}
	_ = c.SetReadDeadline(time.Now().Add(helloTimeout))
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		c.serverName = hello.ServerName
		return nil, errors.ErrUnsupported // that is all that is wanted of the handshake
	}}
	_ = tls.Server(mutedConn{c.Conn, io.MultiReader(bytes.NewReader(first[:]), source)}, config).Handshake()
}

// namesGoogle waits until the client has spoken, and reports whether it asked for one of Google's hosts.
func (c *helloConn) namesGoogle() bool {
	<-c.heard
	return intercepts(c.serverName)
}

func (c *helloConn) namesGoogleWithin(ctx context.Context, limit time.Duration) bool {
	select {
	case <-c.heard:
		return c.namesGoogle()
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}

func (c *helloConn) Read(p []byte) (int, error) {
	if c.start.Len() > 0 {
		return c.start.Read(p)
	}
	return c.Conn.Read(p)
}

func (c *helloConn) CloseWrite() error { return closeWrite(c.Conn) }

// A mutedConn keeps a handshake's alert from the client.
type mutedConn struct {
	net.Conn
	source io.Reader
}

func (c mutedConn) Read(p []byte) (int, error) { return c.source.Read(p) }
func (mutedConn) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
