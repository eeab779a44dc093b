// Package tlsfront lets a handler stand in for Google behind HTTPS_PROXY, for a
// tool that has no setting for its endpoint. It never connects to anything.
package tlsfront

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// helloTimeout ends a tunnel whose client waits for a server to speak first.
const helloTimeout = 30 * time.Second

// New returns a handler that answers a CONNECT to a host under googleapis.com with
// a certificate from issue, and gives google the requests that follow. It refuses
// a CONNECT to any other host, and passes on all that is not a CONNECT.
//
// Some clients, such as grpc-go 1.67, resolve the host themselves and CONNECT to an
// address. Then the name in the TLS hello decides.
func New(issue func(host string) (*tls.Certificate, error), google http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			google.ServeHTTP(w, r)
			return
		}
		target := r.URL.Hostname()
		if _, err := googleHost(target); err != nil && net.ParseIP(target) == nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			http.Error(w, "gcpsettle: send CONNECT over HTTP/1.1", http.StatusNotImplemented)
			return
		}
		if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
			_ = conn.Close()
			return
		}
		config := &tls.Config{
			NextProtos: []string{"h2", "http/1.1"},
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				host, err := googleHost(cmp.Or(hello.ServerName, target))
				if err != nil {
					return nil, err // The server logs it, since TLS has no way to tell the client.
				}
				return issue(host)
			},
		}
		server := &http.Server{Handler: google, ReadHeaderTimeout: helloTimeout}
		// Serve returns once it has taken the connection, and goes on serving it.
		_ = server.Serve(&oneConn{conn: tls.Server(readAhead{conn, buffered}, config)})
	})
}

// googleHost returns a host as a certificate spells it, if it is under googleapis.com.
func googleHost(name string) (string, error) {
	host := strings.ToLower(strings.TrimSuffix(name, "."))
	if !strings.HasSuffix(host, ".googleapis.com") {
		return "", fmt.Errorf("gcpsettle: the fake serves only googleapis.com; put %q in NO_PROXY", host)
	}
	return host, nil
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
