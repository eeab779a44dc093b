package gcptest

import (
	"cmp"
	"net/http"
	"time"
)

// FaultKind is a way for a request to go wrong.
type FaultKind int

// The kinds of fault.
const (
	// HTTPError answers with the fault's Status and Body.
	HTTPError FaultKind = iota
	// RateLimit refuses the request as a spent quota does, in the fault's Style.
	RateLimit
	// Reset breaks the connection with no answer.
	Reset
	// CutBody sends the header and half of the body, and breaks the connection.
	CutBody
	// Hang never answers: the request ends when its caller gives up.
	Hang
)

// Fault is something that goes wrong between a caller and an API. The zero value
// answers every matching request with 503, and the server does not act on it.
type Fault struct {
	// Kind is what goes wrong.
	Kind FaultKind
	// After lets the server act on the request first, so that only the answer is lost.
	After bool
	// Delay is how long the request is held before the fault strikes.
	Delay time.Duration

	// Status is an HTTPError's status: 503 if zero.
	Status int
	// Body is an HTTPError's body. By default it is Google's JSON error for Status.
	Body string
	// Style is the wording of a RateLimit. Where it states a limit, that is 1,500
	// a minute.
	Style Refusal
	// Header is added to an HTTPError or a RateLimit, for Retry-After and the like.
	Header http.Header

	// Skip is how many matching requests go by before the fault begins.
	Skip int
	// Times ends the fault after so many requests. Zero sets no limit.
	Times int
	// For ends the fault this long after it first strikes. Zero sets no limit.
	For time.Duration
}

// Inject makes matching requests meet a fault. Where several apply, the newest
// wins. A request that the server does not act on spends no quota. Calling remove
// ends the fault early.
func (s *Server) Inject(m Match, f Fault) (remove func()) {
	var (
		seen  int
		first time.Time
	)
	return addRule(s, &s.faults, &faultRule{func(r Request) *Fault {
		if !m.matches(&r) {
			return nil
		}
		seen++
		struck := seen - max(f.Skip, 0)
		if struck == 1 {
			first = r.Time
		}
		if struck < 1 || f.Times > 0 && struck > f.Times || f.For > 0 && r.Time.Sub(first) >= f.For {
			return nil
		}
		return &f
	}})
}

// InjectFunc is like [Server.Inject], but asks f about each request. A nil result
// leaves the choice to older faults, and Skip, Times and For are ignored. The
// function is called as [Server.PlanFunc] describes.
func (s *Server) InjectFunc(f func(Request) *Fault) (remove func()) {
	return addRule(s, &s.faults, &faultRule{f})
}

type faultRule struct{ choose func(Request) *Fault }

func (s *Server) pickFault(c *call) (fault *Fault) {
	faults := s.faults
	if len(faults) == 0 {
		return nil
	}
	s.unlocked(func() {
		for _, f := range faults {
			if chosen := f.choose(c.Request); chosen != nil {
				own := *chosen
				fault = &own
				return
			}
		}
	})
	return fault
}

func (f *Fault) delay() time.Duration {
	if f.Kind == Hang {
		return Forever
	}
	return f.Delay
}

var errorReasons = map[int]string{
	http.StatusBadRequest:         "badRequest",
	http.StatusUnauthorized:       "authError",
	http.StatusForbidden:          "forbidden",
	http.StatusNotFound:           "notFound",
	http.StatusConflict:           "conflict",
	http.StatusPreconditionFailed: "conditionNotMet",
	http.StatusTooManyRequests:    "rateLimitExceeded",
}

// spoil turns the server's answer, which is zero if it did not act, into what
// the caller gets.
func (f *Fault) spoil(c *call, rep reply) reply {
	switch f.Kind {
	case Reset:
		return reply{reset: true}
	case CutBody:
		if len(rep.body) == 0 {
			rep = reply{status: http.StatusOK, body: []byte(`{"name":"operation-0000000000000-00000000"}`)}
		}
		rep.cut = true
		return rep
	case RateLimit:
		rep = Quota{Limit: 1500, Style: f.Style}.refusal(c, Match{})
	default:
		status := cmp.Or(f.Status, http.StatusServiceUnavailable)
		rep = fail(status, cmp.Or(errorReasons[status], "backendError"), "%s", http.StatusText(status))
		if f.Body != "" {
			rep.body = []byte(f.Body)
		}
	}
	rep.header = f.Header
	return rep
}
