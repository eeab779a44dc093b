// Package redact keeps credentials out of text that is logged, traced or
// returned. Google echoes an API key in some errors, and net/http prints URLs.
package redact

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

const mask = "REDACTED"

var credential = regexp.MustCompile(
	`(\bapi_key:|[?&](?:\$|%24)?(?:key|access_token|oauth_token)=|\bBearer )[^\s&"',)\\]+|\bAIza[\w-]{20,}|\bya29\.[\w.-]+`)

// signs are the texts of which every match of credential has one. Looking for
// them is a hundred times quicker.
var signs = []string{"api_key:", "key=", "_token=", "Bearer ", "AIza", "ya29."}

// A Request is the parts of a request that can hold a credential.
type Request struct {
	Query  string
	Header map[string][]string
}

// Equal reports whether two requests have the same query and header.
func (r Request) Equal(other Request) bool {
	return r.Query == other.Query && maps.EqualFunc(r.Header, other.Header, slices.Equal)
}

// Text masks whatever has the form of a Google credential, and the credentials
// that the requests carry.
func Text(text string, requests ...Request) string {
	for _, req := range requests {
		for _, secret := range secrets(req) {
			// A very short value is no credential, and masking it would garble the text.
			if len(secret) >= 6 {
				text = strings.ReplaceAll(text, secret, mask)
				text = strings.ReplaceAll(text, url.QueryEscape(secret), mask)
			}
		}
	}
	if !slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) }) {
		return text
	}
	return credential.ReplaceAllString(text, "${1}"+mask)
}

func secrets(req Request) []string {
	_, token, _ := strings.Cut(apiurl.Header(req.Header, "Authorization", "authorization"), " ")
	found := []string{token, apiurl.Header(req.Header, "X-Goog-Api-Key", "x-goog-api-key")}
	for _, name := range []string{"key", "$key", "access_token", "oauth_token"} {
		value, _ := apiurl.Param(req.Query, name)
		found = append(found, value)
	}
	return found
}

// Error returns err, or an error that wraps it and masks its text.
func Error(err error, requests ...Request) error {
	return WithText(err, Text(err.Error(), requests...))
}

// WithText returns err if it has that text, and otherwise an error that wraps it and does.
func WithText(err error, text string) error {
	if text != err.Error() {
		return &maskedError{text, err}
	}
	return err
}

type maskedError struct {
	text string
	err  error
}

func (e *maskedError) Error() string { return e.text }
func (e *maskedError) Unwrap() error { return e.err }
