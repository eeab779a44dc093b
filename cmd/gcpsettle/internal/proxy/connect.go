package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

const (
	// helloGrace is how long a client that asked for an address has to name Google before the
	// address is dialled. It is all that a protocol loses whose server speaks first.
	helloGrace = 300 * time.Millisecond
	// helloTimeout is how long a hello is awaited once it has begun, or once the address has failed.
	helloTimeout = 5 * time.Second
)

var errForGoogle = errors.New("the client has named one of Google's hosts")

// connect answers a CONNECT. It intercepts a connection to Google, whether the request or
// only the TLS hello names the host, and tunnels any other.
func (p *Proxy) connect(w http.ResponseWriter, r *http.Request) {
	switch {
	case intercepts(r.URL.Host):
		if client, err := establish(w); err == nil {
			p.connectToGoogle(awaitHello(client, r.URL.Host))
		}
	case mayBeGoogle(r.URL):
		if client, err := establish(w); err == nil {
			p.connectLate(awaitHello(client, r.URL.Host))
		}
	default:
		p.connectFirst(w, r)
	}
}

// connectToGoogle allows for a client that reaches one API at the name of another, such as private.googleapis.com.
func (p *Proxy) connectToGoogle(client *helloConn) {
	defer context.AfterFunc(p.ctx, func() { _ = client.Close() })()
	host := apiurl.Hostname(&url.URL{Host: client.address})
	if client.namesGoogle() && !strings.EqualFold(client.serverName, host) {
		p.intercept(client, client.destination())
		return
	}
	p.intercept(client, destination{host: host})
}

// mayBeGoogle reports whether a target is what grpc-go 1.67 asks for, which resolves the name itself.
func mayBeGoogle(target *url.URL) bool {
	_, err := netip.ParseAddr(target.Hostname())
	return err == nil && target.Port() == "443"
}

// connectFirst accepts a CONNECT only once its far end has answered, as any proxy does.
func (p *Proxy) connectFirst(w http.ResponseWriter, r *http.Request) {
	server, err := p.config.Network.dial(r.Context(), r.URL.Host)
	if err != nil {
		// Clients show the status of a failed CONNECT, but not its body.
		if r.Context().Err() == nil {
			p.warnUnreachable(r.URL.Host, err)
		}
		http.Error(w, "gcpsettle: "+err.Error(), http.StatusBadGateway)
		return
	}
	client, err := establish(w)
	if err != nil {
		_ = server.Close()
		return
	}
	p.tunnel(awaitHello(client, r.URL.Host), server)
}

// connectLate hears the client before it dials, so that under --upstream no connection goes to Google.
func (p *Proxy) connectLate(client *helloConn) {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	var server net.Conn
	err := errForGoogle
	if !client.namesGoogleWithin(ctx, helloGrace) {
		go func() {
			if client.namesGoogleWithin(ctx, dialTimeout) {
				cancel()
			}
		}()
		server, err = p.config.Network.dial(ctx, client.address)
	}
	switch {
	case err == nil:
		p.tunnel(client, server)
	case client.namesGoogleWithin(p.ctx, helloTimeout):
		p.intercept(client, client.destination())
	default:
		_ = client.Close()
		if p.ctx.Err() == nil {
			p.warnUnreachable(client.address, err)
		}
	}
}

func (p *Proxy) warnUnreachable(address string, err error) {
	p.config.Warn("no connection to " + address + ": " + err.Error())
}
