package refusal

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"regexp"
	"syscall"
)

// A Trace is what was seen of an attempt on its way to the network. The zero
// Trace has seen nothing, which proves nothing.
type Trace struct {
	Host         string // that the attempt was meant for
	NoConnection bool   // one was asked for, and none was given
	Written      bool   // a request went out that may be the attempt
	WithToken    bool   // one went to Host with credentials, so it was no fetch of them
}

// OfError judges an error from a RoundTripper. One that it does not know is
// Final, since a token source may fail with any error.
func OfError(err error, seen Trace) *Verdict {
	v := &Verdict{Message: TextOf(err)}
	ofToken, passes := judgeTokenError(err, seen.Host)
	switch {
	case seen.NoConnection && inChain(err, isProxyDown):
		v.Kind = Unsent
	case errors.Is(err, context.Canceled), ofToken && !passes, !ofToken && !isPassing(err):
		v.Kind = Final
	// A layer below may have sent the request once, and failed on its own second try.
	case ofToken && !seen.WithToken, !seen.Written && (seen.NoConnection || isConnecting(err)):
		v.Kind = Unsent
	default:
		v.Kind = Broken
	}
	return v
}

// untypedBreak matches the errors with which net/http reports a broken connection
// and that have no exported type. A base may have flattened one behind words of its own.
var untypedBreak = regexp.MustCompile(`(^|: )(stream error: stream ID |connection error: [A-Z_]+$` +
	`|http2: (client conn|server sent GOAWAY|Transport received (Server's graceful shutdown )?GOAWAY|Transport: cannot retry|no cached connection|timeout )` +
	`|http: server closed idle connection|net/http: (HTTP/1.x transport connection broken|TLS handshake timeout))` +
	// These are the system's own words.
	`|(^|: )(connection (reset by peer|refused|timed out)|broken pipe|(unexpected )?EOF|i/o timeout|server misbehaving)$`)

// isProxyDown knows a proxy's 5xx to a CONNECT, of which net/http gives only the status's text.
func isProxyDown(err error) bool {
	text := err.Error()
	return text == "Bad Gateway" || text == "Service Unavailable" || text == "Gateway Timeout"
}

// isPassing reports whether an error is the network's, and may not come again.
func isPassing(err error) bool {
	var (
		dns       *net.DNSError
		op        *net.OpError
		timeout   interface{ Timeout() bool }
		temporary interface{ Temporary() bool }
	)
	switch {
	case errors.As(err, &dns):
		return !dns.IsNotFound
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(tls.RecordHeaderError)), errors.As(err, new(*net.AddrError)):
		return false
	case errors.As(err, &op):
		return !hasOp(err, "remote error", "local error") // a TLS alert
	}
	return errors.As(err, &timeout) && timeout.Timeout() || errors.As(err, &temporary) && temporary.Temporary() ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) ||
		inChain(err, func(e error) bool { return untypedBreak.MatchString(e.Error()) })
}

// isConnecting reports whether an error can only have come while connecting.
func isConnecting(err error) bool {
	return errors.As(err, new(*net.DNSError)) || hasOp(err, "dial", "proxyconnect") ||
		inChain(err, func(e error) bool { return e.Error() == "net/http: TLS handshake timeout" })
}

func hasOp(err error, one, other string) bool {
	return inChain(err, func(e error) bool {
		op, ok := e.(*net.OpError) //nolint:errorlint // One may wrap another.
		return ok && (op.Op == one || op.Op == other)
	})
}

func inChain(err error, match func(error) bool) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if match(err) {
			return true
		}
	}
	return false
}
