package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
)

// tunnel joins the client to the host that it asked for, and copies bytes.
func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request) {
	server, err := p.config.Network.dial(r.Context(), r.URL.Host)
	if err != nil {
		// Clients show the status of a failed CONNECT, but not its body.
		if r.Context().Err() == nil {
			p.config.Warn("no connection to " + r.URL.Host + ": " + err.Error())
		}
		http.Error(w, "gcpsettle: "+err.Error(), http.StatusBadGateway)
		return
	}
	client, err := establish(w)
	if err != nil {
		_ = server.Close()
		return
	}
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer closeBoth()
	defer context.AfterFunc(p.ctx, closeBoth)()

	pipe := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
			closeBoth()
		}
	}
	var upward sync.WaitGroup
	upward.Go(func() { pipe(server, client) })
	pipe(client, server)
	upward.Wait()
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
