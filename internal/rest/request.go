// Package rest translates between net/http and the terms of package apicall.
// The HTTP adapter, opwatch's exported API and the command's proxy share it.
package rest

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
)

// Describe works out what a request is. It must have a URL.
func Describe(req *http.Request) apicall.Description {
	return apicall.Describe(apicall.Request{Verb: verb(req), URL: req.URL, Host: req.Host, Header: req.Header, GetBody: req.GetBody})
}

// verb returns the HTTP method that Google acts on.
func verb(req *http.Request) string {
	switch req.Method {
	case "":
		return http.MethodGet
	case http.MethodPost:
		if override := apiurl.Header(req.Header, "X-Http-Method-Override", "x-http-method-override"); override != "" {
			return strings.ToUpper(override)
		}
	}
	return req.Method
}

// roundTrip sends a request once. A response is not yet judged.
func roundTrip(ctx context.Context, base http.RoundTripper, req *http.Request) (*http.Response, apicall.Answer) {
	resp, err := base.RoundTrip(req)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, apicall.Answer{Err: err}
	case err != nil:
		return nil, apicall.Answer{Err: err, Verdict: refusal.OfError(err)}
	case resp == nil:
		return nil, apicall.Answer{Err: fmt.Errorf("transport: %T returned neither a response nor an error", base)}
	}
	return resp, AnswerOf(resp)
}

// Send sends a request once, and judges what comes back.
func Send(base http.RoundTripper, req *http.Request) apicall.Answer {
	resp, answer := roundTrip(req.Context(), base, req) //nolint:bodyclose // It is in the answer.
	if refusal.MayPass(answer.Status) {
		answer.Verdict = Judge(resp)
	}
	return answer
}
