package refusal

import (
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"syscall"

	"golang.org/x/oauth2"
)

// The errors of net/http's HTTP/2 have no exported types, and oauth2 flattens
// those of a token fetch to text.
var (
	brokenInText = regexp.MustCompile(
		`(?i)connection|broken pipe|GOAWAY|stream error|http2: |\bEOF\b|i/o timeout|handshake timeout|server misbehaving`)
	lastingInText = regexp.MustCompile(`no such host|x509: |tls: (failed to verify|first record)|remote error: tls|invalid header`)
)

// OfError judges an error from a RoundTripper. One that it does not know is
// Final, since a token source may fail with any error.
func OfError(err error) *Verdict {
	if passing(err) {
		return &Verdict{Kind: Broken, Message: err.Error()}
	}
	return &Verdict{}
}

func passing(err error) bool {
	if errors.Is(err, context.Canceled) || lastingInText.MatchString(err.Error()) {
		return false
	}
	var token *oauth2.RetrieveError
	if errors.As(err, &token) {
		return token.Response != nil &&
			(token.Response.StatusCode >= serverError || token.Response.StatusCode == tooManyRequests)
	}
	var dns *net.DNSError
	if errors.As(err, &dns) {
		return !dns.IsNotFound
	}
	var (
		timeout   interface{ Timeout() bool }
		temporary interface{ Temporary() bool }
		op        *net.OpError
	)
	return errors.As(err, &op) ||
		errors.As(err, &timeout) && timeout.Timeout() ||
		errors.As(err, &temporary) && temporary.Temporary() ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) ||
		brokenInText.MatchString(err.Error())
}
