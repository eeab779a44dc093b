package proxy_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/proxy"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// A rig is a proxy whose Google is a handler on loopback.
type rig struct {
	*testing.T
	proxy    *proxy.Proxy
	relay    *relay.Relay
	limiter  *ratelimit.Limiter
	roots    *x509.CertPool // the run's CA
	warnings chan string
}

func newRig(t *testing.T, google http.HandlerFunc, env map[string]string, opts ...ratelimit.Option) *rig {
	t.Helper()
	server := httptest.NewUnstartedServer(google)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	upstream, err := url.Parse(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return startRig(t, proxy.NewNetwork(lookUp(env), nil, upstream), opts...)
}

func startRig(t *testing.T, network *proxy.Network, opts ...ratelimit.Option) *rig {
	t.Helper()
	ca, err := authority.New()
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, limiter: ratelimit.New(opts...), roots: x509.NewCertPool(), warnings: make(chan string, 100)}
	r.roots.AppendCertsFromPEM(ca.PEM())
	r.relay = relay.New(t.Context(), relay.Config{Base: network, Limiter: r.limiter})
	r.proxy, err = proxy.Start(proxy.Config{Issue: ca.Issue, Calls: r.relay, Network: network, Warn: func(text string) { r.warnings <- text }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.proxy.Close)
	return r
}

func lookUp(env map[string]string) func(string) string {
	return func(name string) string { return env[name] }
}

func (r *rig) transport(http2 bool) *http.Transport {
	transport := &http.Transport{
		Proxy: http.ProxyURL(r.proxy.URL()), TLSClientConfig: &tls.Config{RootCAs: r.roots},
		ForceAttemptHTTP2: http2, DisableCompression: true,
	}
	r.Cleanup(transport.CloseIdleConnections)
	return transport
}

func eachProtocol(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP/1.1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP/2", func(t *testing.T) { test(t, true) })
}

func (r *rig) request(method, url string, body io.Reader) *http.Request {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), method, url, body)
	if err != nil {
		r.Fatal(err)
	}
	return req
}

// An answer is a response that has been read.
type answer struct {
	status, proto   int
	header, trailer http.Header
	body            string
	err             error
}

func send(rt http.RoundTripper, req *http.Request) answer {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return answer{err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.ProtoMajor, resp.Header, resp.Trailer, string(body), err}
}

func (r *rig) await(what string, happened func() bool) {
	r.Helper()
	for start := time.Now(); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			r.Fatal("still waiting for " + what)
		}
	}
}

func (r *rig) warning() string {
	r.Helper()
	r.await("a warning", func() bool { return len(r.warnings) > 0 })
	return <-r.warnings
}
