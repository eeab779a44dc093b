package proxy_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/proxy"
)

func (r *rig) password() string {
	return base64.StdEncoding.EncodeToString([]byte(r.proxy.URL().User.String()))
}

// open sends the proxy one request line, and returns the connection and the status.
func (r *rig) open(line, password string) (*net.TCPConn, int) {
	r.Helper()
	conn, err := net.Dial("tcp", r.proxy.URL().Host)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = conn.Close() })
	_, _ = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: unused\r\nProxy-Authorization: Basic %s\r\n\r\n", line, password)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // Its body is the tunnel.
	if err != nil {
		r.Fatal(err)
	}
	return conn.(*net.TCPConn), resp.StatusCode
}

// userProxy is the user's own proxy. It joins every CONNECT to one server,
// answers anything else itself, and says what it was asked.
func userProxy(t *testing.T, server *httptest.Server) (http.Handler, <-chan string) {
	asked := make(chan string, 10)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		asked <- req.Method + " " + req.RequestURI + " " + req.Header.Get("Proxy-Authorization")
		if req.Method != http.MethodConnect {
			return
		}
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		join(t, client, server)
	}), asked
}

func join(t *testing.T, client net.Conn, server *httptest.Server) {
	defer func() { _ = client.Close() }()
	far, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Error(err)
		return
	}
	go func() {
		_, _ = io.Copy(far, client)
		_ = far.Close()
	}()
	_, _ = io.Copy(client, far)
}

func TestOtherHostsAreTunnelledThroughTheUsersProxy(t *testing.T) {
	far := httptest.NewTLSServer(http.NotFoundHandler())
	defer far.Close()
	roots := x509.NewCertPool()
	roots.AddCert(far.Certificate())
	handler, asked := userProxy(t, far)
	for variable, start := range map[string]func(http.Handler) *httptest.Server{
		"HTTPS_PROXY": httptest.NewServer, "https_proxy": httptest.NewTLSServer, "ALL_PROXY": httptest.NewServer,
	} {
		via := start(handler)
		defer via.Close()
		r := startRig(t, proxy.NewNetwork(lookUp(map[string]string{variable: strings.Replace(via.URL, "//", "//u:p@", 1)}), roots, nil))
		for _, address := range []string{"example.com:443", "compute.mtls.googleapis.com:443", "notgoogleapis.com:443", "compute.googleapis.com:8443"} {
			conn, _ := r.open("CONNECT "+address, r.password())
			// Only the far server's own certificate passes.
			if err := tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: "example.com"}).Handshake(); err != nil {
				t.Fatalf("%s by %s: %v", address, variable, err)
			}
			if got := <-asked; got != "CONNECT "+address+" Basic dTpw" {
				t.Errorf("%s by %s: the user's proxy was asked %q", address, variable, got)
			}
		}
	}
}

func TestATunnelThroughSOCKS(t *testing.T) {
	far := httptest.NewServer(http.NotFoundHandler())
	defer far.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	const host = "host.example"
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = io.CopyN(io.Discard, conn, 3) // the greeting
		_, _ = conn.Write([]byte{5, 0})
		_, _ = io.CopyN(io.Discard, conn, int64(7+len(host))) // the request
		_, _ = conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
		join(t, conn, far)
	}()
	r := newRig(t, http.NotFound, map[string]string{"all_proxy": "socks5h://" + listener.Addr().String()})
	conn, _ := r.open("CONNECT "+host+":443", r.password())
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	if got, err := io.ReadAll(conn); !strings.Contains(string(got), "404 page not found") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestGoogleIsReachedThroughTheUsersProxyAndVerified(t *testing.T) {
	ca, err := authority.New()
	if err != nil {
		t.Fatal(err)
	}
	cert, err := ca.Issue("storage.googleapis.com")
	if err != nil {
		t.Fatal(err)
	}
	google := httptest.NewUnstartedServer(http.NotFoundHandler())
	google.TLS, google.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{*cert}}, true
	google.Config.ErrorLog = log.New(io.Discard, "", 0)
	google.StartTLS()
	defer google.Close()
	handler, asked := userProxy(t, google)
	via := httptest.NewServer(handler)
	defer via.Close()

	for _, trusted := range []bool{true, false} {
		roots := x509.NewCertPool()
		if trusted {
			roots.AppendCertsFromPEM(ca.PEM())
		}
		r := startRig(t, proxy.NewNetwork(lookUp(map[string]string{"HTTPS_PROXY": via.URL}), roots, nil))
		if got := send(r.transport(true), r.request(http.MethodGet, objects, nil)); (got.status == http.StatusNotFound) != trusted {
			t.Errorf("trusted is %v: got %+v", trusted, got)
		}
		if got := <-asked; got != "CONNECT storage.googleapis.com:443 " {
			t.Errorf("the user's proxy was asked %q", got)
		}
	}
}

func TestADirectTunnelPassesOnAHalfClose(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		if conn, err := listener.Accept(); err == nil {
			all, _ := io.ReadAll(conn)
			_, _ = fmt.Fprintf(conn, "got %s", all)
			_ = conn.Close()
		}
	}()
	r := newRig(t, http.NotFound, nil)
	conn, _ := r.open("CONNECT "+listener.Addr().String(), r.password())
	_, _ = io.WriteString(conn, "ping")
	_ = conn.CloseWrite()
	if got, err := io.ReadAll(conn); string(got) != "got ping" {
		t.Errorf("got %q, %v", got, err)
	}

	_ = listener.Close()
	if _, status := r.open("CONNECT "+listener.Addr().String(), r.password()); status != http.StatusBadGateway {
		t.Errorf("a closed port gave %d", status)
	}
}

func TestRequestsWithoutCONNECT(t *testing.T) {
	handler, asked := userProxy(t, nil)
	via := httptest.NewServer(handler)
	defer via.Close()
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) },
		map[string]string{"HTTP_PROXY": via.URL, "HTTPS_PROXY": via.URL})
	for _, tt := range []struct {
		line, password string
		want           int
	}{
		{"GET " + objects, r.password(), http.StatusTeapot},
		{"GET http://host.example/page", r.password(), http.StatusOK},
		{"GET /", r.password(), http.StatusBadRequest},
		{"GET http://host.example/other", "", http.StatusProxyAuthRequired},
		{"CONNECT host.example:443", "dTpw", http.StatusProxyAuthRequired},
		{"CONNECT compute.googleapis.com:443", "", http.StatusProxyAuthRequired},
	} {
		if _, status := r.open(tt.line, tt.password); status != tt.want {
			t.Errorf("%s: got %d, want %d", tt.line, status, tt.want)
		}
	}
	if len(asked) != 1 || <-asked != "GET http://host.example/page " {
		t.Error("the user's proxy should get the one plain request, without the run's password")
	}
}
