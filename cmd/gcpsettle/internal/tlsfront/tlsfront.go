// Package tlsfront lets a handler stand in for Google behind HTTPS_PROXY, for a
// tool that has no setting for its endpoint. It never connects to anything.
package tlsfront

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
)

// New returns a handler that answers a CONNECT to a host under googleapis.com with
// a certificate from issue, and gives google the requests that follow. It refuses
// a CONNECT to any other host, and passes on all that is not a CONNECT.
func New(issue func(host string) (*tls.Certificate, error), google http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			google.ServeHTTP(w, r)
			return
		}
		host := strings.ToLower(strings.TrimSuffix(r.URL.Hostname(), "."))
		if !strings.HasSuffix(host, ".googleapis.com") {
			http.Error(w, "gcpsettle: the fake serves only googleapis.com; put "+host+" in NO_PROXY", http.StatusForbidden)
			return
		}
		cert, err := issue(host)
		if err != nil {
			http.Error(w, "gcpsettle: "+err.Error(), http.StatusInternalServerError)
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
			_ = conn.Close()
			return
		}
		config := &tls.Config{Certificates: []tls.Certificate{*cert}, NextProtos: []string{"h2", "http/1.1"}}
		// Serve returns once it has taken the connection, and goes on serving it.
		_ = http.Serve(&oneConn{conn: tls.Server(readAhead{conn, buffered}, config)}, google)
	})
}

// A readAhead is a connection that is read through the buffer that held its CONNECT.
type readAhead struct {
	net.Conn
	buffered io.Reader
}

func (c readAhead) Read(p []byte) (int, error) { return c.buffered.Read(p) }

// A oneConn is a listener with a single connection, which is already open.
type oneConn struct {
	conn  net.Conn
	taken bool
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
