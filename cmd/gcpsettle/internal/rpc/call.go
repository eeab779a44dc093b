// Package rpc lets a gRPC call from a client in any language be throttled, resent and followed
// like one over REST.
//
// A unary call is shown to the library as the REST request that Google defines for its method, and
// its answer as JSON if that is an error or an operation. Neither is ever sent. Google gets the
// client's own bytes and the client gets Google's, so no request ID is added and no call is held.
package rpc

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// attemptHeader tells which of a call's answers the library has chosen.
const attemptHeader = "Gcpsettle-Attempt"

var errUnknown = errors.New("it is a stream, or a method that is not known")

// A Call is one unary call of a client's. As a RoundTripper it sends that call's attempts.
type Call struct {
	// Request is its REST form.
	Request *http.Request
	// Deadline is the client's, or zero if it has none.
	Deadline time.Time

	own     *http.Request
	base    http.RoundTripper
	method  *method
	frame   []byte
	answers []answer
}

// Parse reads a call, whose attempts will be sent through base. After an error, the request
// still has all of its body.
func Parse(req *http.Request, base http.RoundTripper) (*Call, error) {
	m := methodAt(req.URL.Path)
	if m == nil || req.Body == nil || !slices.Contains([]string{"application/grpc", "application/grpc+proto"}, req.Header.Get("Content-Type")) {
		return nil, errUnknown
	}
	c := &Call{Deadline: deadlineIn(req.Header), own: req, base: base, method: m}
	var err error
	c.frame, err = readFrame(req.Body)
	if err == nil {
		err = c.describe()
	}
	if err != nil {
		req.Body = readCloser{io.MultiReader(bytes.NewReader(c.frame), req.Body), req.Body}
		return nil, err
	}
	return c, nil
}

func (c *Call) describe() error {
	data, err := messageIn(c.frame, c.own.Header)
	if err != nil {
		return err
	}
	message := dynamicpb.NewMessage(c.method.request)
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return err
	}
	header := c.own.Header.Clone()
	// The library then takes it that an etag may be among the fields that it is not shown.
	header.Set("Content-Type", "application/x-protobuf")
	form := c.method.bindings.RESTForm(message, c.own.URL.Host, header)
	form.URL.RawQuery = apiurl.Join(form.URL.RawQuery, fmt.Sprintf("arguments=%x", c.digestOf(data)))
	c.Request = (&http.Request{Method: form.Verb, URL: form.URL, Header: header, GetBody: form.GetBody, ProtoMajor: 2}).WithContext(c.own.Context())
	return nil
}

// digestOf stands for the fields that the REST form lacks. Two tries of one change may differ in their request IDs.
func (c *Call) digestOf(message []byte) []byte {
	var skipped protowire.Number
	if id := c.method.request.Fields().ByName("request_id"); id != nil {
		skipped = id.Number()
	}
	digest := sha256.Sum256(canonical(message, skipped, maxDepth))
	return digest[:16]
}

// AnswersWithOperation reports whether the method's answer is an operation.
func (c *Call) AnswersWithOperation() bool { return c.method.answer.isOperation() }

// RoundTrip sends the client's own request, and returns the REST form of the answer.
func (c *Call) RoundTrip(attempt *http.Request) (*http.Response, error) {
	req := c.own.Clone(attempt.Context())
	if !c.Deadline.IsZero() {
		req.Header.Set("Grpc-Timeout", timeoutUntil(c.Deadline))
	}
	a, err := exchange(c.base, req, c.frame, c.method.answer)
	if err != nil {
		return nil, err
	}
	a.rest.Request = attempt
	a.rest.Header.Set(attemptHeader, strconv.Itoa(len(c.answers)))
	c.answers = append(c.answers, a)
	return &a.rest, nil
}

func exchange(base http.RoundTripper, req *http.Request, frame []byte, t answerType) (answer, error) {
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(frame)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength = -1
	resp, err := base.RoundTrip(req)
	if err != nil {
		return answer{}, err
	}
	return readAnswer(resp, t)
}

// Respond returns Google's own answer for the REST form that the library has ended with, and
// whether its message was too large to read. It reads that form, as a REST client would.
func (c *Call) Respond(rest *http.Response) (_ *http.Response, oversized bool, err error) {
	_, _ = io.Copy(io.Discard, rest.Body) // it is in memory
	chosen, err := strconv.Atoi(rest.Header.Get(attemptHeader))
	for i, a := range c.answers {
		if err != nil || i != chosen {
			_ = a.own.Body.Close()
		}
	}
	if err != nil {
		_ = rest.Body.Close()
		return nil, false, fmt.Errorf("the call ended with status %d, which is not Google's", rest.StatusCode)
	}
	a := c.answers[chosen]
	resp := *a.own
	resp.Trailer = nil // or a header would announce it
	resp.Body = &finalBody{from: a.own, to: &resp, rest: rest.Body}
	return &resp, a.oversized, nil
}

// A finalBody is the body that the client gets.
type finalBody struct {
	from, to *http.Response
	rest     io.Closer // keeps the attempt's context alive
}

func (b *finalBody) Read(p []byte) (int, error) {
	n, err := b.from.Body.Read(p)
	if errors.Is(err, io.EOF) {
		b.to.Trailer = b.from.Trailer
	}
	return n, err
}

func (b *finalBody) Close() error { return errors.Join(b.from.Body.Close(), b.rest.Close()) }
