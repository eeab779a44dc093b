package proxy

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"

	"github.com/gcpsettle/gcpsettle/internal/redact"
)

// maxReadAhead is the largest request body that is held in memory. It is more
// than a client can leave behind in the buffers of a socket.
const maxReadAhead = 8 << 20

// readAhead reads a small body before its call can be queued. An HTTP/1 server
// notices that a client has gone only after the end of the body, and a call
// must not be sent for such a client. A large body streams.
func readAhead(r *http.Request) error {
	stream := r.ContentLength < 0 && r.ProtoMajor > 1 // it may be waiting for the answer
	if r.ContentLength == 0 || r.ContentLength > maxReadAhead || stream {
		return nil
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, maxReadAhead+1))
	if err != nil {
		return err
	}
	r.Header.Del("Expect") // the read has answered it
	if len(start) > maxReadAhead {
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(start), r.Body))
		return nil
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(start)), nil }
	r.Body, _ = r.GetBody()
	return nil
}

// forward streams a request through rt, and the answer back.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, rt http.RoundTripper) {
	w.Header()["Content-Type"] = nil // or net/http guesses one
	relay := httputil.ReverseProxy{
		Transport:     rt,
		FlushInterval: -1,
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
		// A broken connection reaches the child as one. Terraform would answer a
		// 502 by sending the mutation again.
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if r.Context().Err() == nil {
				p.config.Warn("no answer from " + r.URL.Host + ": " + redact.Text(err.Error(), r))
			}
			panic(http.ErrAbortHandler)
		},
	}
	if isGRPC(r) {
		w = grpcWriter{w}
	}
	relay.ServeHTTP(w, r)
}

// A grpcWriter keeps an answer of only a status in one frame, which is the only
// form in which a gRPC client reads a status from the header.
type grpcWriter struct{ http.ResponseWriter }

func (w grpcWriter) FlushError() error {
	if w.Header().Get("Grpc-Status") != "" {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}
