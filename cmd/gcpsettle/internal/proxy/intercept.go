package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/rpc"
)

// A destination is where a client's connection to Google was meant to go.
type destination struct {
	host string
	// address is what the client asked for, if that was not the host. It may be a private endpoint.
	address string
}

// A googleConn is a connection on which the proxy plays one of Google's hosts.
type googleConn struct {
	net.Conn
	to destination
}

type destinationKey struct{}

func withDestination(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, destinationKey{}, conn.(*tls.Conn).NetConn().(googleConn).to)
}

// intercept plays Google in a client's handshake, and passes the connection to the inner server.
func (p *Proxy) intercept(client net.Conn, to destination) {
	to.host = strings.ToLower(strings.TrimSuffix(to.host, "."))
	cert, err := p.config.Issue(to.host)
	if err != nil {
		p.config.Warn(err.Error())
		_ = client.Close()
		return
	}
	offered := false
	conn := tls.Server(googleConn{client, to}, &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			offered = true
			return cert, nil
		},
	})
	if err := conn.HandshakeContext(p.ctx); err != nil {
		if offered && isRejection(err) {
			p.config.Warn("a program refused this run's certificate for " + to.host +
				": it ignores the CA variables, so it cannot work under gcpsettle run")
		}
		_ = conn.Close()
		return
	}
	select {
	case p.opened.conns <- conn:
	case <-p.ctx.Done():
		_ = conn.Close()
	}
}

// isRejection tells a client that distrusts the certificate from one that went
// away. OpenSSL sends its alert in the clear, which reads as a bad record.
func isRejection(err error) bool {
	text := err.Error()
	return strings.Contains(text, "certificate") || strings.Contains(text, "bad record MAC")
}

func (p *Proxy) serveInner(w http.ResponseWriter, r *http.Request) {
	p.serveGoogle(w, r, r.Context().Value(destinationKey{}).(destination).host)
}

// serveGoogle sends a request to the host that the client connected to,
// whatever its Host header says.
func (p *Proxy) serveGoogle(w http.ResponseWriter, r *http.Request, host string) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "https", host
	if r.Header.Get("Upgrade") != "" {
		p.forward(w, r, p.config.Network)
		return
	}
	if !rpc.Is(r) {
		readAhead(r)
	}
	p.forward(w, r, p.config.Calls)
}

// A connQueue is a listener whose connections are already open.
type connQueue struct {
	conns chan net.Conn
	done  <-chan struct{}
	addr  net.Addr
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.done:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error   { return nil }
func (q *connQueue) Addr() net.Addr { return q.addr }
