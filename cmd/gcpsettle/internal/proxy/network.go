package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/rpc"
	"github.com/gcpsettle/gcpsettle/internal/ttl"
)

const dialTimeout = 30 * time.Second

// A Network is the way out: directly, or through the user's own proxy. As a
// RoundTripper it sends a request to Google, or to the server that stands in.
type Network struct {
	proxyFor func(*url.URL) (*url.URL, error)
	roots    *x509.CertPool
	upstream *url.URL
	dialer   net.Dialer

	google googleTransports
	other  *http.Transport
	named  ttl.Map[string, googleTransports] // for each host that is reached at other addresses
}

// googleTransports holds the connections to Google. gRPC needs HTTP/2, even without TLS.
type googleTransports struct{ rest, grpc *http.Transport }

// NewNetwork returns the network that the proxy variables describe. If upstream
// is not nil, it gets what is meant for Google.
func NewNetwork(getenv func(string) string, roots *x509.CertPool, upstream *url.URL) *Network {
	all := either(getenv, "ALL_PROXY")
	rules := httpproxy.Config{
		HTTPProxy:  cmp.Or(either(getenv, "HTTP_PROXY"), all),
		HTTPSProxy: cmp.Or(either(getenv, "HTTPS_PROXY"), all),
		NoProxy:    either(getenv, "NO_PROXY"),
	}
	n := &Network{proxyFor: rules.ProxyFunc(), roots: roots, upstream: upstream, dialer: net.Dialer{Timeout: dialTimeout}}
	n.google, n.other = n.newGoogleTransports(""), n.newTransport()
	return n
}

// newGoogleTransports returns transports that expect a certificate for serverName, or if that is empty, for a URL's host.
func (n *Network) newGoogleTransports(serverName string) googleTransports {
	t := googleTransports{n.newTransport(), n.newTransport()}
	t.grpc.Protocols = new(http.Protocols)
	t.grpc.Protocols.SetHTTP2(true)
	t.grpc.Protocols.SetUnencryptedHTTP2(true)
	t.rest.TLSClientConfig.ServerName, t.grpc.TLSClientConfig.ServerName = serverName, serverName
	if n.upstream != nil {
		// A proxy would go by the Host header, which still names Google.
		t.rest.Proxy, t.grpc.Proxy = nil, nil
	}
	return t
}

func (n *Network) newTransport() *http.Transport {
	return &http.Transport{
		Proxy:                 func(r *http.Request) (*url.URL, error) { return n.proxyFor(r.URL) },
		DialContext:           n.dialer.DialContext,
		TLSClientConfig:       &tls.Config{RootCAs: n.roots},
		TLSHandshakeTimeout:   dialTimeout,
		DisableCompression:    true, // the child chooses
		ForceAttemptHTTP2:     true,
		HTTP2:                 &http.HTTP2Config{SendPingTimeout: 31 * time.Second},
		MaxIdleConnsPerHost:   256,
		IdleConnTimeout:       90 * time.Second,
		ExpectContinueTimeout: time.Second,
		// The error would otherwise be one word, which reads as if Google had said it.
		OnProxyConnectResponse: func(_ context.Context, via *url.URL, _ *http.Request, resp *http.Response) error {
			if resp.StatusCode != http.StatusOK {
				return fmt.Errorf("the proxy %s: it answered %d", via.Host, resp.StatusCode)
			}
			return nil
		},
	}
}

// RoundTrip sends a request whose URL names one of Google's hosts. If its client asked
// for that host at some address, it goes there.
func (n *Network) RoundTrip(req *http.Request) (*http.Response, error) {
	transports, u := n.google, *req.URL
	asked, _ := req.Context().Value(destinationKey{}).(destination)
	if to := n.upstream; to != nil {
		u.Scheme, u.Host = to.Scheme, to.Host
		u.Path, u.RawPath = strings.TrimSuffix(to.Path, "/")+u.Path, strings.TrimSuffix(to.EscapedPath(), "/")+u.EscapedPath()
	} else if asked.address != "" {
		transports, u.Host = n.transportsFor(asked.host), asked.address
	}
	if u != *req.URL {
		req = req.WithContext(req.Context())
		req.Host, req.URL = cmp.Or(req.Host, req.URL.Host), &u
	}
	if rpc.Is(req) {
		return transports.grpc.RoundTrip(req)
	}
	return transports.rest.RoundTrip(req)
}

func (n *Network) transportsFor(host string) googleTransports {
	transports, ok := n.named.Get(host)
	if !ok {
		transports = n.newGoogleTransports(host)
	}
	n.named.Put(host, transports, time.Now().Add(time.Hour)) // its idle connections close long before that
	return transports
}

// dial opens a tunnel's far end.
func (n *Network) dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	via, err := n.proxyFor(&url.URL{Scheme: "https", Host: address})
	switch {
	case err != nil:
		return nil, err
	case via == nil:
		return n.dialer.DialContext(ctx, "tcp", address)
	case via.Scheme == "http", via.Scheme == "https":
		return n.connect(ctx, via, address)
	}
	dialer, err := socks.FromURL(via, &n.dialer)
	if withContext, ok := dialer.(socks.ContextDialer); ok && err == nil {
		return withContext.DialContext(ctx, "tcp", address)
	}
	return nil, fmt.Errorf("a proxy with the scheme %q is not supported", via.Scheme)
}

// connect asks the user's own proxy for a tunnel.
func (n *Network) connect(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	dial, port := n.dialer.DialContext, "80"
	if via.Scheme == "https" {
		dial, port = (&tls.Dialer{NetDialer: &n.dialer, Config: &tls.Config{RootCAs: n.roots}}).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		req.Header.Set("Proxy-Authorization", "Basic "+basic(via.User))
	}
	ahead := bufio.NewReader(conn)
	var resp *http.Response
	err = req.Write(conn)
	if err == nil {
		resp, err = http.ReadResponse(ahead, req) //nolint:bodyclose // Its body is the tunnel.
	}
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("it answered %d", resp.StatusCode)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the proxy %s: %w", via.Host, err)
	}
	return bufferedConn{conn, ahead}, nil
}
