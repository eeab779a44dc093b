package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// tunnel copies bytes between a client and the server that it asked for. The server is
// heard at once, since in some protocols it speaks first. If the client's first words
// name one of Google's hosts, the server gets none of them, and the client is intercepted.
func (p *Proxy) tunnel(client *helloConn, server net.Conn) {
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(p.ctx, closeBoth)()

	var intercepted atomic.Bool
	pipe := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if !intercepted.Load() && (err != nil || closeWrite(to) != nil) {
			closeBoth()
		}
	}
	var downward sync.WaitGroup
	downward.Go(func() { pipe(client, server) })
	if client.namesGoogle() {
		intercepted.Store(true)
		_ = server.Close()
		downward.Wait()
		p.intercept(client, client.destination())
		return
	}
	pipe(server, client)
	downward.Wait()
	closeBoth()
}

// establish accepts a CONNECT and takes over its connection.
func establish(w http.ResponseWriter) (net.Conn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return bufferedConn{conn, buffered.Reader}, nil
}

// A bufferedConn is a connection of which some may have been read ahead.
type bufferedConn struct {
	net.Conn
	ahead *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) {
	if c.ahead.Buffered() > 0 {
		return c.ahead.Read(p)
	}
	return c.Conn.Read(p)
}

func (c bufferedConn) CloseWrite() error { return closeWrite(c.Conn) }

// closeWrite passes on the end of one direction, and leaves the other open if it can.
func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
