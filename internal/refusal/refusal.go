// Package refusal decides whether time can cure what went wrong with a request.
// Codes decide; prose is read only where Google sends no code.
package refusal

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/wire"
)

// A Kind is a class of answer. Its value names it in logs and metrics.
type Kind string

// The kinds of answer.
const (
	Final        Kind = ""              // a success, or an error that time will not cure
	Rate         Kind = "rate"          // a rate quota is spent
	Exhausted    Kind = "exhausted"     // a 429 with no sign of being a rate limit
	ResourceRate Kind = "resource_rate" // one object, bucket or table is changed too often
	InFlight     Kind = "in_flight"     // too many operations are running
	Occupied     Kind = "occupied"      // a GKE cluster or Cloud SQL instance runs another operation
	Busy         Kind = "busy"          // any other resource is not ready
	ServerError  Kind = "server_error"  // a 5xx; the request may have been applied
	Broken       Kind = "connection"    // a broken connection; the request may have been applied
	Cut          Kind = "cut_body"      // the answer broke off; the request may have been applied
)

// Ambiguous reports whether the server may have acted on the request.
func (k Kind) Ambiguous() bool { return k == ServerError || k == Broken || k == Cut }

// A Verdict is what an answer means for its request.
type Verdict struct {
	Kind    Kind
	Message string        // Google's, not redacted
	Hint    time.Duration // from Retry-After or RetryInfo
	Quota   Quota         // for Rate and Exhausted
}

var (
	inFlight     = regexp.MustCompile(`(?i)too many (concurrent|operations)|concurrent operations`)
	objectRate   = regexp.MustCompile(`(?i)^the (object|bucket) .* exceed|change requests to the (object|bucket)`)
	resourceRate = regexp.MustCompile(`(?i)(for this|your) (table|dataset)|per (table|dataset)|rate exceeded for resource`)
	occupied     = regexp.MustCompile(
		`(?i)incompatible operation|operation operation-\S+ is (currently|already running) ?|cluster is currently being |try again once it is done`)
	busy = regexp.MustCompile(`(?i)(peering|route) operation in progress`)
	// inScript is a position in a BigQuery script, whose earlier statements have run.
	inScript   = regexp.MustCompile(`at \[\d+:\d+\]\.?$`)
	rateInText = regexp.MustCompile(`(?i)\brate[ -]limit|too many requests`)
)

// Of judges a response. It reads ahead in the body only if the status leaves
// room for doubt, and the response's reader loses nothing.
func Of(resp *http.Response) Verdict {
	switch status := resp.StatusCode; {
	case status == http.StatusNotImplemented, status == http.StatusHTTPVersionNotSupported:
		return Verdict{}
	case status == http.StatusBadRequest, status == http.StatusForbidden, status == http.StatusConflict,
		status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
	default:
		return Verdict{}
	}
	captured := wire.Capture(resp)
	captured.Fill(wire.MaxError)
	if captured.End() == nil {
		return Verdict{} // not an error of Google's: it passes through whole
	}
	body := parseBody(captured.Bytes())
	v := Verdict{Message: body.Message, Hint: max(retryAfter(resp.Header), body.retryDelay())}
	v.Kind = v.classify(resp.StatusCode, &body)
	if v.Kind == Final && captured.Cut() != nil && body.Message == "" {
		v.Kind = Cut
	}
	return v
}

func (v *Verdict) classify(status int, b *errorBody) Kind {
	saysRate := b.hasReason("rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED")
	tooMany := b.hasReason("CONCURRENT_OPERATIONS_QUOTA_EXCEEDED")
	switch {
	case b.Operation != "":
		return Final // a failed operation, whatever its codes
	case status >= http.StatusInternalServerError:
		return ServerError
	case status == http.StatusTooManyRequests, status == http.StatusForbidden && (saysRate || tooMany):
		return v.classifyQuota(b, saysRate, tooMany)
	case b.hasReason("operationInProgress", "CLUSTER_ALREADY_HAS_OPERATION"):
		return Occupied
	case b.hasReason("resourceNotReady", "RESOURCE_NOT_READY"), busy.MatchString(b.Message):
		return Busy
	case status == http.StatusBadRequest && !b.hasSharpReason() && occupied.MatchString(b.Message):
		return Occupied
	}
	return Final
}

func (v *Verdict) classifyQuota(b *errorBody, saysRate, tooMany bool) Kind {
	quota, refills := quotaOf(b)
	switch {
	case saysRate && objectRate.MatchString(b.Message):
		return ResourceRate // the message holds the user's name for it, which could say anything
	case !refills, inScript.MatchString(b.Message):
		return Final
	case tooMany, inFlight.MatchString(b.Message):
		return InFlight
	case b.hasReason("RESOURCE_OPERATION_RATE_EXCEEDED"), objectRate.MatchString(b.Message), resourceRate.MatchString(b.Message):
		return ResourceRate
	}
	v.Quota = quota
	if saysRate || quota.Window > 0 || v.Hint > 0 || rateInText.MatchString(b.Message) {
		return Rate
	}
	v.Quota.Main = false
	return Exhausted
}

// Message returns the message of an error response that wire has read, or the
// status's own text.
func Message(resp *http.Response) string {
	if body := parseBody(wire.Capture(resp).Bytes()); body.Message != "" {
		return body.Message
	}
	return http.StatusText(resp.StatusCode)
}

// retryAfter reads seconds, or a date, which is measured from the server's own
// clock so that the client's may be off.
func retryAfter(h http.Header) time.Duration {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
