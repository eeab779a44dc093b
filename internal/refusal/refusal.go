// Package refusal decides whether time can cure what went wrong with a request.
// Codes decide; prose is read only where Google sends no code.
package refusal

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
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
	Occupied     Kind = "occupied"      // the resource runs another operation
	Busy         Kind = "busy"          // the resource is not ready, or the request lost a race
	Recent       Kind = "recent_change" // a change has not yet reached all of Google
	CallerRule   Kind = "resend_if"     // the caller's own test accepts the error
	Unsent       Kind = "not_sent"      // the request did not reach Google whole
	ServerError  Kind = "server_error"  // a 5xx; the request may have been applied
	Broken       Kind = "connection"    // a broken connection; the request may have been applied
	Cut          Kind = "cut_body"      // the answer broke off; the request may have been applied
)

// Ambiguous reports whether the server may have acted on the request.
func (k Kind) Ambiguous() bool { return k == ServerError || k == Broken || k == Cut }

// Outage reports whether the answer is what a host that is down would give.
func (k Kind) Outage() bool { return k == ServerError || k == Broken || k == Unsent }

// OfQuota reports whether the answer is a refusal for a quota, or may be one.
func (k Kind) OfQuota() bool { return k == Rate || k == ResourceRate || k == Exhausted }

// A Verdict is what an answer means for its request.
type Verdict struct {
	Kind    Kind
	Message string        // Google's, not redacted
	Hint    time.Duration // from Retry-After or RetryInfo
	Quota   Quota         // for Rate and Exhausted
	Date    time.Time     // the server's clock, or zero
	// Empty says that the answer had no body. Google's quota refusals have one.
	Empty bool
	// OfResource says, for InFlight, that the cap is on one resource's operations.
	OfResource bool
	// Conflict says, for Occupied and Busy, that nothing shows which other calls
	// would meet the same, and that the answer can also mean "read again".
	Conflict bool
	// Lasting says, for Final, that a quota is spent which will not soon refill, such as one for each day.
	Lasting bool
	// Change names what a Recent error waits for.
	Change string
	// Until ends the resends of a Recent or CallerRule error, unless it is zero.
	Until time.Time

	aborted  bool // the code is ABORTED
	ofJob    bool // the limit was met by a BigQuery job, not by the request
	timedOut bool // a 408
}

var (
	inFlight     = regexp.MustCompile(`(?i)too many (concurrent|operations)|concurrent operations`)
	onResource   = regexp.MustCompile(`(?i)\b(cluster|instance)\b`)
	objectRate   = regexp.MustCompile(`(?i)^the object .* exceed|change requests to the object`)
	resourceRate = regexp.MustCompile(`(?i)for this (table|dataset)|(your|per) table|rate exceeded for resource`)
	// inScript is a position in a BigQuery script, whose earlier statements have run.
	inScript         = regexp.MustCompile(`at \[\d+:\d+\]\.?$`)
	rateQuotaInProse = regexp.MustCompile(`^Quota exceeded for quota (metric|group) '[^']*' and limit '[^']* per (\d+ )?(second|minute)`)
	rateInText       = regexp.MustCompile(`(?i)\brate[ -]limit|too many requests`)
)

// clientClosed is the status of CANCELLED, which net/http has no name for.
const clientClosed = 499

// httpStatuses is Google's mapping of codes, from google/rpc/code.proto.
var httpStatuses = map[code.Code]int{
	code.Code_CANCELLED: clientClosed, code.Code_UNKNOWN: 500, code.Code_INVALID_ARGUMENT: 400, code.Code_DEADLINE_EXCEEDED: 504,
	code.Code_NOT_FOUND: 404, code.Code_ALREADY_EXISTS: 409, code.Code_PERMISSION_DENIED: 403, code.Code_RESOURCE_EXHAUSTED: 429,
	code.Code_FAILED_PRECONDITION: 400, code.Code_ABORTED: 409, code.Code_OUT_OF_RANGE: 400, code.Code_UNIMPLEMENTED: 501,
	code.Code_INTERNAL: 500, code.Code_UNAVAILABLE: 503, code.Code_DATA_LOSS: 500, code.Code_UNAUTHENTICATED: 401,
}

// HTTPStatus returns the status that Google gives an error's code, or 0 if the code is OK or unknown.
func HTTPStatus(c code.Code) int { return httpStatuses[c] }

// A Fault is an error from Google, in terms that any protocol can be put in.
type Fault struct {
	Status     int           // the HTTP status, or the one that the code maps to
	Body       []byte        // Google's error as JSON, or whatever came instead
	Cut        bool          // the body broke off
	RetryAfter time.Duration // a hint from outside the body, or 0
	Date       time.Time     // the server's clock, or zero
}

// MayPass reports whether a status leaves room for time to cure it. Any other is
// Final, and its body need not be read.
func MayPass(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return isServerError(status)
}

func isServerError(status int) bool {
	return status >= http.StatusInternalServerError && status != http.StatusNotImplemented && status != http.StatusHTTPVersionNotSupported
}

// IsRejection reports whether a status says that the request was not applied.
func IsRejection(status int) bool { return http.StatusBadRequest <= status && status < clientClosed }

// Of judges a fault.
func Of(f Fault) *Verdict {
	if !MayPass(f.Status) {
		return &Verdict{}
	}
	body := parseBody(f.Body)
	v := &Verdict{Message: body.Message, Hint: max(f.RetryAfter, body.retryDelay()), Date: f.Date, Empty: len(f.Body) == 0}
	v.Kind = v.classify(f.Status, &body)
	if v.Kind == Final && f.Cut && body.Message == "" {
		v.Kind = Cut
	}
	return v
}

// rateReasons are the reasons that Google gives a rate limit, under a 429, a 403 or a 400.
var rateReasons = []string{
	"rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED", "jobRateLimitExceeded", "servingLimitExceeded",
	"RESOURCE_OPERATION_RATE_EXCEEDED",
}

func (v *Verdict) classify(status int, b *errorBody) Kind {
	// Some answers, such as Compute's 403s, name a quota for each minute only in prose.
	saysRate := b.hasReason(rateReasons...) || status <= http.StatusForbidden && rateQuotaInProse.MatchString(b.Message)
	tooMany := b.hasReason("CONCURRENT_OPERATIONS_QUOTA_EXCEEDED")
	switch {
	case b.Operation != "":
		return Final // a failed operation, whatever its codes
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout && b.Status == "DEADLINE_EXCEEDED":
		return ServerError
	case status == http.StatusRequestTimeout:
		v.timedOut = true
		return Unsent
	case status == http.StatusBadRequest && strings.Contains(b.Message, "Too many operations are being executed on the instance"):
		v.OfResource = true // Cloud SQL says that with the reason "invalid", even to a read
		return InFlight
	case status == http.StatusTooManyRequests, status != http.StatusConflict && (saysRate || tooMany):
		v.ofJob = b.hasReason("jobRateLimitExceeded")
		return v.classifyQuota(b, saysRate, tooMany)
	}
	return v.classifyBusy(status, b)
}

func (v *Verdict) classifyQuota(b *errorBody, saysRate, tooMany bool) Kind {
	quota, refills := quotaOf(b)
	switch {
	case saysRate && objectRate.MatchString(b.Message):
		return ResourceRate // the message holds the user's name for it, which could say anything
	case !refills, inScript.MatchString(b.Message):
		v.Lasting = !refills
		return Final
	case tooMany, inFlight.MatchString(b.Message):
		v.OfResource = !tooMany && onResource.MatchString(b.Message)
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
