package ledger

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

// A tappedBody keeps a copy of a response's body without delaying it.
type tappedBody struct {
	io.ReadCloser
	client context.Context
	length int64 // as the header states it, or -1
	zipped bool
	done   func(body []byte) // nil once called

	kept []byte
	gone bool // the client had left before some of the body came
}

// tap calls done once, with as much of the body as came, and before the client
// can have had its last byte. It does not if the client has left by then.
func tap(client context.Context, resp *http.Response, done func(body []byte)) {
	resp.Body = &tappedBody{
		ReadCloser: resp.Body, client: client, length: resp.ContentLength, done: done,
		zipped: strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip"),
	}
}

func (b *tappedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.done == nil {
		return n, err
	}
	b.kept = append(b.kept, p[:n]...)
	b.gone = b.gone || n > 0 && b.client.Err() != nil
	if err != nil || int64(len(b.kept)) == b.length || len(b.kept) > apicall.MaxDocument {
		b.finish()
	}
	return n, err
}

func (b *tappedBody) Close() error {
	if b.done != nil {
		b.finish()
	}
	return b.ReadCloser.Close()
}

func (b *tappedBody) finish() {
	body, done := b.kept, b.done
	b.kept, b.done = nil, nil
	if b.gone {
		return
	}
	if b.zipped {
		if unzipped, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			body, _ = io.ReadAll(io.LimitReader(unzipped, apicall.MaxDocument)) // a cut document does not parse
		}
	}
	done(body)
}
