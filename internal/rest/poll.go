package rest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/readahead"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
)

// A Poller sends each poll once, through Base.
type Poller struct{ Base http.RoundTripper }

// Poll implements [apicall.Poller], with a time limit on the poll.
func (p Poller) Poll(parent context.Context, poll *apicall.Description) apicall.Answer {
	ctx, cancel := context.WithTimeout(parent, poll.PollTimeout())
	defer cancel()
	req := newRequest(ctx, poll)
	resp, err := p.Base.RoundTrip(req) //nolint:bodyclose // It is closed below.
	if err != nil || resp == nil {
		if ctx.Err() != nil && parent.Err() == nil {
			return apicall.Unanswered(poll)
		}
		return unanswered(p.Base, req, err, nil)
	}
	answer, body := AnswerOf(resp), Peek(resp)
	defer func() { _ = body.Close() }()
	if answer.OK() {
		if body.Fill(readahead.MaxDocument); body.Cut() != nil && parent.Err() == nil {
			answer.Verdict = &refusal.Verdict{Kind: refusal.Cut}
		}
		return answer
	}
	// A gcpsettle transport further down says when to ask again.
	answer.RetryAfter, _ = time.ParseDuration(resp.Header.Get(apicall.RetryAfterHeader))
	body.Fill(readahead.MaxError)
	if answer.Verdict = Judge(resp); answer.Verdict.Message == "" {
		answer.Verdict.Message = refusal.Message(body.Bytes())
	}
	return answer
}

// newRequest returns the HTTP form of a poll, whose body is small and in memory.
func newRequest(ctx context.Context, poll *apicall.Description) *http.Request {
	req := &http.Request{
		Method: poll.Verb, URL: poll.URL, Host: poll.Host, Header: poll.Header, GetBody: poll.GetBody,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
	}
	if poll.GetBody != nil {
		source, _ := poll.GetBody()
		body, _ := io.ReadAll(source)
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return req.WithContext(ctx)
}
