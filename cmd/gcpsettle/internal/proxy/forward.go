package proxy

import (
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/rpc"
	"github.com/gcpsettle/gcpsettle/internal/redact"
)

// forward streams a request through rt, and the answer back.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, rt http.RoundTripper) {
	body, uploads := r.Body.(*upload)
	if uploads {
		// Or an early answer would make the server discard the rest of the body.
		_ = http.NewResponseController(w).EnableFullDuplex()
	}
	relay := httputil.ReverseProxy{
		Transport:     rt,
		FlushInterval: -1,
		BufferPool:    &p.buffers,
		ErrorLog:      silent(),
		Rewrite: func(pr *httputil.ProxyRequest) {
			// ReverseProxy drops these on behalf of a server, which this is not.
			pr.Out.URL.RawQuery = r.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.Header[name]; ok {
					pr.Out.Header[name] = values
				}
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			keepHeader(w.Header(), resp.Header)
			if rpc.Is(r) {
				resp.Body = &grpcBody{resp.Body, resp}
			}
			if uploads && r.ProtoMajor == 1 && body.unfinished() {
				w.Header().Set("Connection", "close") // the rest of the body may never be read
			}
			return nil
		},
		// A broken connection reaches the child as one. Terraform would answer a
		// 502 by sending the mutation again.
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if r.Context().Err() == nil {
				p.config.Warn("no answer from " + r.URL.Host + ": " + redact.Text(err.Error(), redact.Request{Query: r.URL.RawQuery, Header: r.Header}))
			}
			if rpc.Is(r) && isConnectionLost(err) {
				w.Header().Set("Content-Type", "application/grpc")
				setUnavailable(w.Header())
				return
			}
			panic(http.ErrAbortHandler)
		},
	}
	if rpc.Is(r) {
		w.Header()["Content-Length"] = nil // or a status alone gains one, which shows among its metadata
		w = grpcWriter{w}
	}
	relay.ServeHTTP(w, r)
}

const bufferSize = 32 << 10

// A bufferPool lends the buffers that answers are copied through. A new one would
// be most of what a small call allocates.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[bufferSize]byte)(buffer)) }

// keepHeader stops net/http from changing a header that is about to be copied.
func keepHeader(to, from http.Header) {
	to["Content-Type"], to["Date"] = nil, nil // or it makes them up
	for name, values := range from {
		// Clients read an object's metadata keys out of these names, case and all.
		if strings.HasPrefix(name, "X-Goog-Meta-") || strings.HasPrefix(name, "X-Amz-Meta-") {
			to[strings.ToLower(name)] = values
			delete(from, name)
		}
	}
}
