package batch

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"slices"
	"sync"
	"time"
)

// keepAlive is the gap between the blank lines that come before an answer which is delayed.
// Python's client gives up on a connection that is silent for 60 s, and would lose the parts that had succeeded.
const keepAlive = 10 * time.Second

// unansweredPart has a status on which no client sends a change again.
const unansweredPart = "HTTP/1.1 424 Failed Dependency\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n" +
	`{"error":{"code":424,"message":"gcpsettle: this part of the batch got no answer, and may have been applied"}}`

var errUnanswered = errors.New("its batch got no answer")

// An Answer is what a RoundTrip returns.
type Answer struct {
	Response *http.Response
	Err      error
}

// Run makes every part's call at once, and returns the answer to the batch.
//
// The function that call returns gives the part's answer. It is called only when all the
// calls have ended, since the client gets no answer before that. A call must free its
// response's body before it returns. The batch is over once the result's body is closed.
func (b *Batch) Run(call func(*Part) func() Answer) (*http.Response, error) {
	if b.outer.Body != nil {
		_ = b.outer.Body.Close()
	}
	late := &lateBody{done: make(chan struct{})}
	var answers []Answer
	go func() {
		defer close(late.done)
		answers = b.callAll(call)
	}()
	for {
		select {
		case <-late.done:
			return b.respond(answers)
		case <-time.After(keepAlive):
		}
		if header := b.earlyHeader(); header != nil {
			late.whole = func() []byte { return b.joined(answers, boundaryOf(header)) }
			return b.response(header, late, -1), nil
		}
	}
}

func (b *Batch) callAll(call func(*Part) func() Answer) []Answer {
	results := make([]func() Answer, len(b.Parts))
	var calls sync.WaitGroup
	for i, p := range b.Parts {
		calls.Go(func() {
			results[i] = call(p)
			b.update(func(q *queue) { q.busy-- })
		})
	}
	calls.Wait()
	answers := make([]Answer, len(b.Parts))
	for i, result := range results {
		answers[i] = result()
		if resp := answers[i].Response; resp != nil {
			body, _ := io.ReadAll(resp.Body) // it is in memory
			_ = resp.Body.Close()
			answers[i].Response = withBody(resp, b.outer, body)
		}
	}
	return answers
}

// WholeStatus returns the status of an answer that goes to the client as it came, or 0. The parts get another.
func (b *Batch) WholeStatus() int {
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	if whole := b.queue.whole; whole != nil && whole.Err == nil {
		return whole.Response.StatusCode
	}
	return 0
}

// earlyHeader returns the header for an answer that is not yet whole. It is nil while
// the batch is only slow, since the status of Google's answer is then the client's.
func (b *Batch) earlyHeader() http.Header {
	q := &b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.header == nil && q.flights == 0 && q.whole == nil && time.Since(q.landed) > firstLinger { // or its parts may be about to end
		q.header = ownHeader()
	}
	return q.header
}

func ownHeader() http.Header {
	return http.Header{"Content-Type": {"multipart/mixed; boundary=batch_" + rand.Text()}}
}

func (b *Batch) answerHeader() http.Header {
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	return b.queue.header
}

func (b *Batch) respond(answers []Answer) (*http.Response, error) {
	if whole := b.queue.whole; whole != nil {
		return whole.Response, whole.Err
	}
	if !slices.ContainsFunc(answers, Answer.isOwn) {
		// A failure that may have been applied says more than a refusal.
		failure := answers[max(slices.IndexFunc(answers, Answer.isInDoubt), 0)]
		if failure.Err == nil {
			failure.Response.Header.Del(ofBatch)
		}
		return failure.Response, failure.Err
	}
	header := b.queue.header
	if header == nil { // every part has taken up an earlier call
		header = ownHeader()
	}
	body := b.joined(answers, boundaryOf(header))
	return b.response(header, io.NopCloser(bytes.NewReader(body)), int64(len(body))), nil
}

func (a Answer) isOwn() bool { return a.Err == nil && a.Response.Header.Get(ofBatch) == "" }

func (a Answer) isInDoubt() bool {
	return a.Err != nil || a.Response.StatusCode >= http.StatusInternalServerError
}

func (b *Batch) response(header http.Header, body io.ReadCloser, length int64) *http.Response {
	resp := withBody(&http.Response{Status: "200 OK", StatusCode: http.StatusOK, Header: header}, b.outer, nil)
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = body, length
	return resp
}

// joined returns the parts' answers as one body.
func (b *Batch) joined(answers []Answer, boundary string) []byte {
	sections := make([]section, len(answers))
	for i, answer := range answers {
		sections[i] = section{textproto.MIMEHeader{"Content-Type": {"application/http"}}, answer.text()}
		if asked := b.Parts[i].section; asked.id() != "" {
			sections[i].header.Set("Content-Id", asked.answerID())
		}
	}
	return join(sections, boundary)
}

// text returns an answer in HTTP's syntax. A part cannot break the connection, since the others have answers.
func (a Answer) text() []byte {
	if a.Err != nil {
		return []byte(unansweredPart)
	}
	resp := a.Response
	var text bytes.Buffer
	fmt.Fprintf(&text, "HTTP/1.1 %d %s\r\n", resp.StatusCode, cmp.Or(http.StatusText(resp.StatusCode), "Unknown"))
	_ = resp.Header.WriteSubset(&text, map[string]bool{ofBatch: true})
	text.WriteString("\r\n")
	_, _ = text.ReadFrom(resp.Body)
	return text.Bytes()
}

// A lateBody gives blank lines, which a multipart body may start with, until the answer is whole.
type lateBody struct {
	done  chan struct{}
	whole func() []byte
	text  io.Reader
}

func (l *lateBody) Read(p []byte) (int, error) {
	if l.text == nil {
		select {
		case <-l.done:
			l.text = bytes.NewReader(l.whole())
		case <-time.After(keepAlive):
			return copy(p, "\r\n"), nil
		}
	}
	return l.text.Read(p)
}

func (l *lateBody) Close() error {
	<-l.done
	return nil
}
