package gcptest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// Outcome says how an operation goes. The zero value succeeds after a second.
type Outcome struct {
	// Duration is how long the operation runs: one second if zero. It may be
	// [Immediately] or [Forever].
	Duration time.Duration
	// Failure, if set, makes the operation fail, and undoes its change.
	Failure *Failure
	// Warnings are reported by the finished operation. Only Compute, GKE and Cloud
	// SQL have a place for them.
	Warnings []Warning
	// Unready is how long after a successful operation the resource stays in its
	// transitional state: a new node pool PROVISIONING, or an instance group
	// manager not stable. It may be [Forever].
	Unready time.Duration
	// State is the state in which the resource comes to rest, such as "ERROR" or
	// "DEGRADED". By default it is the healthy one after a success, the failed one
	// after a failed create, and the earlier one after any other failure.
	State string
	// Times limits a plan to its first so many operations. Zero means all.
	Times int
}

// Stockout is the [Failure] code for a zone that has run out of capacity.
const Stockout = "ZONE_RESOURCE_POOL_EXHAUSTED"

// Failure is the reason that an operation fails. The zero value is an internal error.
type Failure struct {
	// Code is Compute's or Cloud SQL's error code, such as [Stockout] or
	// "QUOTA_EXCEEDED". Other APIs report a gRPC number instead: that of Code if
	// it is a gRPC name such as "RESOURCE_EXHAUSTED", and otherwise that of Status.
	Code string
	// Message is the error's text. By default it suits Code.
	Message string
	// Status is Compute's httpErrorStatusCode. By default it suits Code.
	Status int
	// MessageOnly makes a GKE operation report the failure in statusMessage alone.
	MessageOnly bool
	// StackTrace appends a server's stack trace to the message, as GKE has done.
	StackTrace bool
	// KeepResource makes a failed create leave its resource behind.
	KeepResource bool
}

// Warning is a remark on an operation that does not make it fail.
type Warning struct {
	// Code is the API's name for it, such as "DISK_SIZE_LARGER_THAN_IMAGE_SIZE".
	Code string `json:"code,omitempty"`
	// Message is its text.
	Message string `json:"message,omitempty"`
}

// Plan decides how the operations that matching requests start will go. Where
// several plans apply, the newest wins. Calling remove withdraws the plan, but
// does not change operations that have begun.
//
// If [Server.Fallback] answers with an operation of its own, and m names a Service,
// Action, Path or Resource, the fake puts a planned operation in its place, as
// [Server.StartOperation] would. Where a plan has no effect on a Fallback's answer,
// the fake says so once, through package log.
func (s *Server) Plan(m Match, o Outcome) (remove func()) {
	used := 0
	covers := func(r *Request) bool { return m.matches(r) && (o.Times <= 0 || used < o.Times) }
	aimed := m.Service != "" || m.Action != "" || m.Path != "" || m.Resource != ""
	return addRule(s, &s.plans, &planRule{covers: covers, aimed: aimed, choose: func(r Request) *Outcome {
		if !covers(&r) {
			return nil
		}
		used++
		return &o
	}})
}

// PlanFunc is like [Server.Plan], but asks f about each operation as it starts.
// A nil result leaves the choice to older plans, and Times is ignored.
//
// A server calls its functions one at a time, so they need no lock. They may
// call its methods, but must not send it a request.
func (s *Server) PlanFunc(f func(Request) *Outcome) (remove func()) {
	return addRule(s, &s.plans, &planRule{choose: f})
}

type planRule struct {
	choose func(Request) *Outcome
	// covers reports whether choose would choose. It is nil for a user's function.
	covers func(*Request) bool
	// aimed says that the plan singles out an API, a method or a resource.
	aimed bool
}

// pickOutcome returns the call's outcome, with its defaults filled in.
func (s *Server) pickOutcome(c *call) Outcome {
	var o Outcome
	plans := s.plans
	s.unlocked(func() {
		for _, p := range plans {
			if chosen := p.choose(c.Request); chosen != nil {
				o = *chosen
				return
			}
		}
	})
	o.Duration = max(cmp.Or(o.Duration, time.Second), 0)
	o.Warnings = slices.Clone(o.Warnings)
	if o.Failure != nil {
		o.Failure = o.Failure.complete(c)
	}
	return o
}

var failureStatus = map[string]int{
	Stockout:                              http.StatusServiceUnavailable,
	Stockout + "_WITH_DETAILS":            http.StatusServiceUnavailable,
	"INTERNAL_ERROR":                      http.StatusServiceUnavailable,
	"QUOTA_EXCEEDED":                      http.StatusForbidden,
	"RESOURCE_OPERATION_RATE_EXCEEDED":    http.StatusForbidden,
	"RESOURCE_NOT_FOUND":                  http.StatusNotFound,
	"RESOURCE_ALREADY_EXISTS":             http.StatusConflict,
	"RESOURCE_IN_USE_BY_ANOTHER_RESOURCE": http.StatusBadRequest,
	"RESOURCE_NOT_READY":                  http.StatusBadRequest,
	"CONDITION_NOT_MET":                   http.StatusPreconditionFailed,
}

const stackTrace = "\ngoroutine 1 [running]:\nruntime/debug.Stack(0x0, 0x3, 0x0)\n" +
	"\tthird_party/go/gc/src/runtime/debug/stack.go:24 +0xa7\n" +
	"google3/cloud/kubernetes/engine/common/errdesc.(*GKEErrorDescriptor).createErr(0x55277e0, 0xc00238e2a0)\n" +
	"\tcloud/kubernetes/engine/common/error_desc.go:199 +0x26"

func (f Failure) complete(c *call) *Failure {
	if f.Code == "" && f.Status == 0 && c.Service != Compute {
		f.Status = http.StatusInternalServerError
	}
	f.Code = cmp.Or(f.Code, "INTERNAL_ERROR")
	f.Status = cmp.Or(f.Status, failureStatus[f.Code], rpcCodeFor(f.Code, http.StatusBadRequest).status)
	if f.Message == "" {
		f.Message = fmt.Sprintf("The operation on '%s' failed.", c.Resource)
		if f.Code == Stockout {
			f.Message = fmt.Sprintf("The zone 'projects/%s/zones/%s' does not have enough resources available to "+
				"fulfill the request. Try a different zone, or try again later.", c.Project, c.Location)
		}
	}
	return &f
}

// text is the message as the server sends it.
func (f *Failure) text() string {
	if f.StackTrace {
		return f.Message + stackTrace
	}
	return f.Message
}

// rpcStatus is a google.rpc.Status.
type rpcStatus struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (f *Failure) rpcStatus() *rpcStatus {
	return &rpcStatus{rpcCodeFor(f.Code, f.Status).number, f.text()}
}
