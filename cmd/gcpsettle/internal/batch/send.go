package batch

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
)

// ofBatch is a header that marks a part's answer as a copy of the answer to its whole request.
const ofBatch = "Gcpsettle-Of-Batch"

// A flight is one request to Google, with some attempts in it.
type flight struct {
	batch    *Batch
	attempts []*attempt
	cancel   context.CancelFunc
	unsent   atomic.Bool // a connection was asked for, and none was given
}

// send returns the answer to each attempt.
func (b *Batch) send(attempts []*attempt) []Answer {
	f := &flight{batch: b, attempts: attempts}
	if err := b.outer.Context().Err(); err != nil {
		f.getConn(b.outer.URL.Host) // and none is given, which says that they are unsent
		return f.each(Answer{Err: err}, nil)
	}
	resp, err := b.queue.base.RoundTrip(f.request(f.context()))
	if err != nil {
		f.cancel()
		return f.failed(Answer{Err: err}, nil)
	}
	resp.Body = unzipped(resp, f.cancel)
	if resp.StatusCode/100 == 2 {
		return f.answered(resp)
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, MaxSize)) // a cut error is still an error
	_ = resp.Body.Close()
	return f.failed(Answer{Response: resp}, body)
}

// context returns a context that lasts while the client's or any attempt's does, since
// that of a change outlasts its client. It tells each attempt whether there is a connection.
func (f *flight) context() context.Context {
	client := f.batch.outer.Context()
	ctx, cancel := context.WithCancel(context.WithoutCancel(client))
	stop := context.AfterFunc(client, func() {
		for _, a := range f.attempts {
			select {
			case <-a.req.Context().Done():
			case <-ctx.Done():
			}
		}
		cancel()
	})
	f.cancel = func() {
		stop()
		cancel()
	}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: f.getConn, GotConn: f.gotConn})
}

func (f *flight) getConn(address string) {
	f.unsent.Store(true)
	for _, a := range f.attempts {
		if trace := httptrace.ContextClientTrace(a.req.Context()); trace != nil && trace.GetConn != nil {
			trace.GetConn(address)
		}
	}
}

func (f *flight) gotConn(info httptrace.GotConnInfo) {
	f.unsent.Store(false)
	for _, a := range f.attempts {
		if trace := httptrace.ContextClientTrace(a.req.Context()); trace != nil && trace.GotConn != nil {
			trace.GotConn(info)
		}
	}
}

func (f *flight) request(ctx context.Context) *http.Request {
	sections := make([]section, len(f.attempts))
	for i, a := range f.attempts {
		sections[i] = section{a.part.section.header, a.part.textFor(a.req)}
	}
	body := join(sections, f.batch.boundary)
	req := f.batch.outer.Clone(ctx)
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength, req.TransferEncoding = int64(len(body)), nil
	req.Header.Del("Content-Length")
	if req.Header.Get("Accept-Encoding") != "" {
		req.Header.Set("Accept-Encoding", "gzip") // the one that is read here
	}
	return req
}

// unzipped returns a response's body as plain text, and makes its header match.
func unzipped(resp *http.Response, release func()) io.ReadCloser {
	body, text := resp.Body, io.Reader(resp.Body)
	if strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") {
		resp.Header.Del("Content-Encoding")
		resp.Header.Del("Content-Length")
		resp.ContentLength = -1
		zipped, err := gzip.NewReader(body)
		text = zipped
		if err != nil {
			text = apicall.NewBody(nil, err)
		}
	}
	return readCloser{text, func() error {
		defer release()
		return body.Close()
	}}
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

// isWhole reports whether the flight's outcome can stand for the client's own request.
func (f *flight) isWhole() bool {
	return len(f.attempts) == len(f.batch.Parts) && f.batch.answerHeader() == nil
}

// giveClient gives the client an answer to its batch as it came. The parts get a status
// on which none is sent again.
func (f *flight) giveClient(whole, parts Answer) []Answer {
	f.batch.update(func(q *queue) { q.whole = &whole })
	return f.each(parts, nil)
}

// each gives every attempt a copy of one answer.
func (f *flight) each(answer Answer, body []byte) []Answer {
	answers := make([]Answer, len(f.attempts))
	for i, a := range f.attempts {
		answers[i] = answer
		if answer.Err == nil {
			answers[i].Response = withBody(answer.Response, a.req, body) //nolint:bodyclose // It is in the answer.
			answers[i].Response.Header.Set(ofBatch, "true")
		}
	}
	return answers
}

func withBody(like *http.Response, req *http.Request, body []byte) *http.Response {
	header := http.Header{}
	if like.Header != nil {
		header = like.Header.Clone()
	}
	return &http.Response{
		Status: like.Status, StatusCode: like.StatusCode, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: req,
	}
}

// failed handles a request that failed as a whole. If it may have been applied and some part cannot
// be repeated, none is: the client would not learn of those that then succeeded, and may repeat them all.
func (f *flight) failed(failure Answer, body []byte) []Answer {
	inDoubt := failure.Err != nil && !f.unsent.Load() || failure.Err == nil && !refusal.IsRejection(failure.Response.StatusCode)
	switch {
	case !inDoubt || !f.isWhole() || !slices.ContainsFunc(f.attempts, isUnrepeatable):
		return f.each(failure, body)
	case failure.Err != nil:
		return f.giveClient(failure, Answer{Err: errUnanswered})
	}
	failure.Response.Body = io.NopCloser(bytes.NewReader(body))
	return f.giveClient(failure, Answer{Response: &http.Response{StatusCode: http.StatusFailedDependency}})
}

func isUnrepeatable(a *attempt) bool {
	call := apicall.DescribeHTTP(a.req)
	_, keyed := call.DedupKey()
	return !call.Route.Read && !keyed && !call.GuardedByEtag()
}

// answered finds each attempt's answer in a success.
func (f *flight) answered(resp *http.Response) []Answer {
	var start []byte
	var cut error
	boundary := boundaryOf(resp.Header)
	if boundary != "" {
		start, cut = io.ReadAll(io.LimitReader(resp.Body, MaxSize+1))
	}
	rest := readCloser{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body.Close}
	if f.isWhole() && (boundary == "" || len(start) > MaxSize) {
		resp.Body = rest
		return f.giveClient(Answer{Response: resp}, Answer{Response: &http.Response{StatusCode: http.StatusNoContent}})
	}
	// The answer to some of the parts has to be joined with others, whatever its size.
	sections, _ := split(rest, boundary)
	_ = rest.Close()
	if len(sections) == 0 {
		return f.failed(Answer{Err: cmp.Or(cut, io.ErrUnexpectedEOF)}, nil)
	}
	f.batch.update(func(q *queue) {
		if q.header == nil {
			q.header = resp.Header
		}
	})
	answers := make([]Answer, len(f.attempts))
	for i, s := range f.match(sections) {
		answers[i] = answerIn(s, f.attempts[i].req, resp.Header.Get("Date"))
	}
	return answers
}

// match returns the section that answers each attempt, which is empty if there is none.
// Answers may come in any order. Those with the same ID, or with none, come in the order of their requests.
func (f *flight) match(sections []section) []section {
	byID := map[string][]section{}
	for _, s := range sections {
		byID[bareID(s.id())] = append(byID[bareID(s.id())], s)
	}
	matched := make([]section, len(f.attempts))
	for i, a := range f.attempts {
		id := bareID(a.part.section.answerID())
		if _, named := byID[id]; !named {
			id = ""
		}
		if found := byID[id]; len(found) > 0 {
			matched[i], byID[id] = found[0], found[1:]
		}
	}
	return matched
}

// answerIn reads a section. The date is Google's clock, by which a quota's window is found.
func answerIn(s section, req *http.Request, date string) Answer {
	m, err := s.message()
	_, status, _ := strings.Cut(m.line, " ")
	digits, _, _ := strings.Cut(status, " ")
	code, _ := strconv.Atoi(digits)
	if err != nil || code < http.StatusOK {
		return Answer{Err: io.ErrUnexpectedEOF}
	}
	resp := withBody(&http.Response{Status: status, StatusCode: code, Header: m.header}, req, m.body) //nolint:bodyclose // It is in the answer.
	if resp.Header.Get("Date") == "" && code >= http.StatusBadRequest && date != "" {
		resp.Header.Set("Date", date)
	}
	return Answer{Response: resp}
}
