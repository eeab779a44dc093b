package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"
)

// handshakeRecord is the first byte that a TLS client sends.
const handshakeRecord = 0x16

// A helloConn is a client's connection whose first bytes are looked at, and then read again.
type helloConn struct {
	net.Conn
	address string // that it asked for
	// heard is closed once the client has spoken or gone. The rest may be used only then.
	heard      chan struct{}
	serverName string // in its TLS hello, if it sent one
	offersHTTP bool
	start      bytes.Buffer
}

func awaitHello(conn net.Conn, address string) *helloConn {
	c := &helloConn{Conn: conn, address: address, heard: make(chan struct{})}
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
		c.offersHTTP = slices.Contains(hello.SupportedProtos, "h2") || slices.Contains(hello.SupportedProtos, "http/1.1")
		return nil, errors.ErrUnsupported // that is all that is wanted of the handshake
	}}
	_ = tls.Server(mutedConn{c.Conn, io.MultiReader(bytes.NewReader(first[:]), source)}, config).Handshake()
}

// namesGoogle waits until the client has spoken, and reports whether it asked for one of Google's APIs.
// On another port than the usual, it may mean to speak some other protocol.
func (c *helloConn) namesGoogle() bool {
	<-c.heard
	return intercepts(c.serverName) && (c.offersHTTP || strings.HasSuffix(c.address, ":443"))
}

func (c *helloConn) destination() destination { return destination{c.serverName, c.address} }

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
