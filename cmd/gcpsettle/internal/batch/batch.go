// Package batch takes a batch request apart, so that each of its parts can be throttled and
// resent like a call on its own. Google counts each against its quota, and refuses each alone.
//
// The attempts of the parts still travel together. A batch that meets no trouble is one
// request to Google, and after that only the parts that are resent are sent again.
package batch

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

const (
	// MaxSize is the largest batch, and the largest answer to one, that is taken apart.
	MaxSize = 8 << 20
	// maxParts is the most that any of Google's APIs takes in one batch.
	maxParts = 1000
)

var errUnreadable = errors.New("the batch cannot be taken apart")

// Is reports whether a request is a batch.
func Is(req *http.Request) bool {
	return req.Method == http.MethodPost && strings.HasPrefix(req.URL.Path+"/", "/batch/") &&
		strings.HasPrefix(strings.ToLower(req.Header.Get("Content-Type")), "multipart/mixed")
}

// A Batch is one batch request of a client's.
type Batch struct {
	// Parts are in the client's order.
	Parts []*Part

	outer    *http.Request
	boundary string
	queue    queue
}

// A Part is one call in a batch. As a RoundTripper it sends that call's attempts.
type Part struct {
	// Request is the call as it would be on its own, with the batch's host, headers and parameters.
	Request *http.Request

	batch   *Batch
	index   int
	section section
}

// Parse takes a batch apart by its GetBody, and leaves its Body unread. Its parts will be sent through base.
func Parse(req *http.Request, base http.RoundTripper) (*Batch, error) {
	if req.GetBody == nil || req.ContentLength > MaxSize || req.Header.Get("Content-Encoding") != "" {
		return nil, errUnreadable
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	b := &Batch{outer: req, boundary: boundaryOf(req.Header)}
	sections, err := split(io.LimitReader(body, MaxSize), b.boundary)
	if err != nil || len(sections) == 0 || len(sections) > maxParts {
		return nil, errUnreadable
	}
	for i, s := range sections {
		inner, err := b.requestIn(s)
		if err != nil {
			return nil, err
		}
		b.Parts = append(b.Parts, &Part{Request: inner, batch: b, index: i, section: s})
	}
	b.queue.base, b.queue.busy, b.queue.linger = base, len(b.Parts), firstLinger
	return b, nil
}

// framing lists the headers of a batch that do not apply to its parts.
var framing = []string{"Content-Type", "Content-Length", "Accept-Encoding", "Expect"}

func (b *Batch) requestIn(s section) (*http.Request, error) {
	message, err := s.message()
	words := strings.Fields(message.line) // the HTTP version may be left out
	if err != nil || len(words) < 2 || len(words) > 3 {
		return nil, errUnreadable
	}
	u, err := url.ParseRequestURI(words[1])
	if err != nil {
		return nil, errUnreadable
	}
	outer := b.outer
	u.Scheme, u.Host, u.User = outer.URL.Scheme, outer.URL.Host, nil
	u.RawQuery = apiurl.Join(u.RawQuery, apiurl.Filter(outer.URL.RawQuery, func(name string) bool {
		_, own := apiurl.Param(u.RawQuery, name)
		return !own
	}))
	req, err := http.NewRequestWithContext(outer.Context(), words[0], u.String(), bytes.NewReader(bytes.TrimSpace(message.body)))
	if err != nil {
		return nil, errUnreadable
	}
	req.Host, req.Header = outer.Host, outer.Header.Clone()
	for _, name := range framing {
		req.Header.Del(name)
	}
	maps.Copy(req.Header, message.header)
	return req, nil
}

// textFor returns the part as its client wrote it, with any request ID that an attempt has gained.
func (p *Part) textFor(attempt *http.Request) []byte {
	id, has := apiurl.Param(attempt.URL.RawQuery, "requestId")
	if _, had := apiurl.Param(p.Request.URL.RawQuery, "requestId"); had || !has {
		return p.section.text
	}
	line, _, _ := bytes.Cut(p.section.text, []byte("\n"))
	target := strings.Fields(string(line))[1]
	path, query, _ := strings.Cut(target, "?")
	return bytes.Replace(p.section.text, []byte(target), []byte(path+"?"+apiurl.Join(query, "requestId="+id)), 1)
}
