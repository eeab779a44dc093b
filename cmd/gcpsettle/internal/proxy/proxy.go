// Package proxy is the HTTPS proxy that a child process is pointed at. It opens
// connections to Google's API hosts and hands their requests to a RoundTripper,
// and tunnels every other connection untouched.
package proxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// Config says what a proxy does with its traffic. Only Port and Local may be left out.
type Config struct {
	// Issue returns a certificate for an intercepted host.
	Issue func(host string) (*tls.Certificate, error)
	// Calls answers REST and gRPC calls to Google. Their URLs name Google's host.
	Calls http.RoundTripper
	// Network carries everything else.
	Network *Network
	// Warn tells the user why a connection failed, which the child cannot know.
	Warn func(text string)
	// Port is the one to listen on, or 0 for any that is free.
	Port uint16
	// Local answers the requests that are for the proxy itself, and have its password.
	Local http.Handler
}

// A Proxy serves on loopback until it is closed.
type Proxy struct {
	config Config
	url    *url.URL
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	front  *http.Server // speaks the proxy protocol
	inner  *http.Server // plays Google inside intercepted connections
	opened *connQueue

	buffers bufferPool

	mu       sync.Mutex // orders handlers.Add before handlers.Wait
	handlers sync.WaitGroup
}

// Start starts a proxy on loopback.
func Start(config Config) (*Proxy, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", config.Port))
	if err != nil {
		return nil, fmt.Errorf("starting the proxy: %w", err)
	}
	// Every local user can reach the port, and must not get to use the user's own
	// proxy or to put operations in the report.
	p := &Proxy{config: config, url: &url.URL{Scheme: "http", User: url.UserPassword("gcpsettle", rand.Text()), Host: listener.Addr().String()}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.opened = &connQueue{conns: make(chan net.Conn), done: p.ctx.Done(), addr: listener.Addr()}
	p.front, p.inner = p.newServer(p.serveFront), p.newServer(p.serveInner)
	p.front.ReadHeaderTimeout = time.Minute // for a connection that never shows the password
	p.inner.ConnContext = withDestination
	go func() { _ = p.front.Serve(listener) }()
	go func() { _ = p.inner.Serve(p.opened) }()
	return p, nil
}

// URL returns the proxy's address, with the password that it asks for.
func (p *Proxy) URL() *url.URL { return p.url }

// Close drops every client, and returns once their calls have ended.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	_ = p.front.Close()
	_ = p.inner.Close()
	p.handlers.Wait()
}

func (p *Proxy) newServer(serve http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !p.enter() {
				panic(http.ErrAbortHandler)
			}
			defer p.handlers.Done()
			serve(w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return p.ctx },
		ErrorLog:    silent(),
	}
}

// silent keeps net/http from printing URLs, which can hold an API key.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

func (p *Proxy) enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.handlers.Add(1)
	return true
}

func (p *Proxy) serveFront(w http.ResponseWriter, r *http.Request) {
	local := p.config.Local != nil && r.Method != http.MethodConnect && !r.URL.IsAbs()
	switch {
	case local && p.hasPassword(r, "Authorization"):
		p.config.Local.ServeHTTP(w, r)
	case local:
		w.Header().Set("WWW-Authenticate", `Basic realm="gcpsettle"`)
		http.Error(w, "gcpsettle: send the user and password that are in HTTPS_PROXY", http.StatusUnauthorized)
	case !p.hasPassword(r, "Proxy-Authorization"):
		w.Header().Set("Proxy-Authenticate", `Basic realm="gcpsettle"`)
		http.Error(w, "gcpsettle: send the user and password that are in HTTPS_PROXY", http.StatusProxyAuthRequired)
	case r.Method == http.MethodConnect:
		p.connect(w, r)
	case r.URL.Scheme == "https" && intercepts(r.URL.Host):
		// Some clients send an https URL to the proxy instead of CONNECT.
		p.serveGoogle(w, r, r.URL.Hostname())
	case r.URL.IsAbs():
		p.forward(w, r, p.config.Network.other)
	default:
		http.Error(w, "gcpsettle: this is a proxy, and the request names no host", http.StatusBadRequest)
	}
}

func (p *Proxy) hasPassword(r *http.Request, header string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get(header), " ")
	return strings.EqualFold(scheme, "Basic") && subtle.ConstantTimeCompare([]byte(given), []byte(basic(p.url.User))) == 1
}

func basic(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// intercepts reports whether a host is one of Google's API hosts, and not one
// that wants the child's own certificate.
func intercepts(hostport string) bool {
	u := &url.URL{Scheme: "https", Host: strings.ToLower(hostport)}
	return apiurl.IsGoogle(u) && !slices.Contains(strings.Split(u.Hostname(), "."), "mtls")
}
