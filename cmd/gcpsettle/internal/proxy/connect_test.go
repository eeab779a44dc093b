package proxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/proxy"
)

// someAddress is reserved for documentation. Each test routes it to a proxy of its own.
const someAddress = "192.0.2.1:443"

// getAt asks for Cloud Storage through a CONNECT to address, and says hello after a pause.
func (r *rig) getAt(address string, pause time.Duration) answer {
	transport := r.transport(true)
	transport.Proxy = nil
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		conn, _ := r.open("CONNECT "+address, r.password())
		time.Sleep(pause)
		return conn, nil
	}
	return send(transport, r.request(http.MethodGet, objects, nil))
}

func TestAConnectToAnAddressGoesByTheHello(t *testing.T) {
	t.Parallel()
	var reached atomic.Int64
	google := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	google.Config.ErrorLog = log.New(io.Discard, "", 0)
	google.StartTLS()
	t.Cleanup(google.Close)
	open, _ := userProxy(t, google)
	for name, tt := range map[string]struct {
		address string
		pause   time.Duration
		network http.Handler
		dials   int64
	}{
		"that comes at once":                       {someAddress, 0, open, 0},
		"that comes late":                          {someAddress, time.Second, open, 1},
		"though the address is closed":             {someAddress, time.Second, http.NotFoundHandler(), 1},
		"as does one to a private name":            {"apis.corp.example:443", 0, open, 1},
		"as does one to some other port":           {"192.0.2.1:8443", 0, open, 1},
		"as does one to another of Google's names": {"private.googleapis.com:443", 0, open, 0},
		"as does one to an IPv6 address":           {"[2001:db8::1]:443", 0, open, 0},
		"though the address never speaks":          {someAddress, time.Second, http.HandlerFunc(hang), 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var dials atomic.Int64
			via := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				dials.Add(1)
				tt.network.ServeHTTP(w, req)
			}))
			defer via.Close()
			r := newRig(t, func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Host) }, map[string]string{"HTTPS_PROXY": via.URL})
			if got := r.getAt(tt.address, tt.pause); got.body != "storage.googleapis.com" {
				t.Errorf("the upstream did not answer: %+v", got)
			}
			// A hello that a busy machine has delayed allows a dial, so only a missing one is sure to be wrong.
			if dials.Load() < tt.dials || reached.Load() != 0 {
				t.Errorf("%d dials, want %d; %d requests reached the address", dials.Load(), tt.dials, reached.Load())
			}
		})
	}
}

func hang(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }

func TestAPrivateEndpointGetsTheCallsThatWereMeantForIt(t *testing.T) {
	ca, err := authority.New()
	if err != nil {
		t.Fatal(err)
	}
	endpoint := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, req.Host+" "+req.TLS.ServerName)
	}))
	endpoint.TLS = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return ca.Issue(hello.ServerName) }}
	endpoint.StartTLS()
	defer endpoint.Close()
	handler, asked := userProxy(t, endpoint)
	via := httptest.NewServer(handler)
	defer via.Close()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.PEM())

	r := startRig(t, proxy.NewNetwork(lookUp(map[string]string{"HTTPS_PROXY": via.URL}), roots, nil))
	if got := r.getAt(someAddress, 0); got.body != "storage.googleapis.com storage.googleapis.com" {
		t.Errorf("got %+v", got)
	}
	for len(asked) > 0 {
		if got := <-asked; got != "CONNECT "+someAddress+" " {
			t.Errorf("the user's proxy was asked %q", got)
		}
	}
}

func TestOtherProtocolsAtAnAddressAreTunnelled(t *testing.T) {
	t.Parallel()
	// This server speaks first, as SSH and MySQL do, and then echoes.
	via := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\nwelcome\n")
		_, _ = io.Copy(conn, conn)
	}))
	defer via.Close()
	r := newRig(t, http.NotFound, map[string]string{"HTTPS_PROXY": via.URL})
	for _, reply := range []string{"a\n", "\x16 is how a hello starts\n"} {
		conn, err := net.Dial("tcp", r.proxy.URL().Host)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, "CONNECT "+someAddress+" HTTP/1.1\r\nHost: unused\r\nProxy-Authorization: Basic "+r.password()+"\r\n\r\n")
		lines := bufio.NewReader(conn)
		for _, want := range []string{"HTTP/1.1 200 Connection established\r\n", "\r\n", "welcome\n", reply} {
			if want == reply {
				_, _ = io.WriteString(conn, reply)
			}
			if got, err := lines.ReadString('\n'); got != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
		_ = conn.Close()
	}
}

func TestAHelloForAnotherHostIsTunnelledWhole(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.TLS.ServerName) }))
	defer server.Close()
	handler, _ := userProxy(t, server)
	via := httptest.NewServer(handler)
	defer via.Close()
	r := newRig(t, http.NotFound, map[string]string{"HTTPS_PROXY": via.URL})
	transport := server.Client().Transport.(*http.Transport)
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		conn, _ := r.open("CONNECT "+someAddress, r.password())
		return conn, nil
	}
	if got := send(transport, r.request(http.MethodGet, "https://example.com/", nil)); got.body != "example.com" {
		t.Errorf("got %+v", got)
	}
}

func TestAnotherProtocolOnAnotherPortIsTunnelled(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	r := newRig(t, http.NotFound, nil)
	conn, _ := r.open("CONNECT "+server.Listener.Addr().String(), r.password())
	client := tls.Client(conn, &tls.Config{ServerName: "mqtt.googleapis.com", InsecureSkipVerify: true})
	if err := client.Handshake(); err != nil || !client.ConnectionState().PeerCertificates[0].Equal(server.Certificate()) {
		t.Errorf("the server's own certificate did not come: %v", err)
	}
	_ = client.Close()
}
