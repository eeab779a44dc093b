package gcptest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
)

// A reply is an answer, or the way in which none arrives.
type reply struct {
	status int
	header http.Header
	body   []byte
	cut    bool
	reset  bool
	// refused is set by a quota or a cap that had no room.
	refused bool
	// later, when set, gives the real reply. It runs with no lock held.
	later func(context.Context) (reply, error)
}

// sent is as much of the body as reaches the caller.
func (r reply) sent() []byte {
	if r.cut {
		return r.body[:len(r.body)/2]
	}
	return r.body
}

// ok answers with a JSON object, less the fields that the call's mask omits.
func (c *call) ok(body []byte) reply {
	mask := cmp.Or(c.query.Get("fields"), c.query.Get("$fields"), c.Header.Get("X-Goog-Fieldmask"))
	if mask != "" {
		body = applyMask(body, mask)
	}
	return reply{status: http.StatusOK, body: body}
}

// applyMask keeps the top-level fields that the mask mentions, each one whole.
func applyMask(body []byte, mask string) []byte {
	all, _ := parseDocument(body)
	kept, depth, start := document{}, 0, 0
	for i, r := range mask + "," {
		switch {
		case r == '(':
			depth++
		case r == ')':
			depth--
		case r == ',' && depth == 0:
			field := strings.TrimSpace(mask[start:i])
			start = i + 1
			if end := strings.IndexAny(field, "(/."); end >= 0 {
				field = field[:end]
			}
			if field == "*" {
				return body
			}
			kept.copyFrom(all, camelCase(field))
		}
	}
	return encode(kept)
}

func camelCase(s string) string {
	words := strings.Split(s, "_")
	for i := 1; i < len(words); i++ {
		words[i] = capitalise(words[i])
	}
	return strings.Join(words, "")
}

func capitalise(s string) string {
	if s == "" {
		return ""
	}
	return strings.ToUpper(s[:1]) + s[1:]
}

type apiError struct {
	Code    int           `json:"code"`
	Message string        `json:"message"`
	Errors  []errorItem   `json:"errors,omitempty"`
	Status  string        `json:"status,omitempty"`
	Details []errorDetail `json:"details,omitempty"`
}

type errorItem struct {
	Message string `json:"message"`
	Domain  string `json:"domain"`
	Reason  string `json:"reason"`
}

// An errorDetail is an ErrorInfo or a QuotaFailure.
type errorDetail struct {
	Type       string            `json:"@type"`
	Reason     string            `json:"reason,omitempty"`
	Domain     string            `json:"domain,omitempty"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	Violations []quotaViolation  `json:"violations,omitempty"`
}

type quotaViolation struct {
	Metric     string            `json:"quotaMetric"`
	ID         string            `json:"quotaId"`
	Dimensions map[string]string `json:"quotaDimensions"`
	Value      int               `json:"quotaValue,string"`
}

func newError(status int, domain, reason, message string) apiError {
	return apiError{Code: status, Message: message, Errors: []errorItem{{message, domain, reason}}}
}

// with adds the gRPC status name and the ErrorInfo that newer errors carry.
func (e apiError) with(status, domain, reason string, metadata map[string]string) apiError {
	e.Status = status
	e.Details = []errorDetail{{Type: "type.googleapis.com/google.rpc.ErrorInfo", Reason: reason, Domain: domain, Metadata: metadata}}
	return e
}

func (e apiError) reply() reply {
	return reply{status: e.Code, body: encode(struct {
		Error apiError `json:"error"`
	}{e})}
}

func fail(status int, reason, format string, args ...any) reply {
	e := newError(status, "global", reason, fmt.Sprintf(format, args...))
	e.Status = rpcCodeFor("", status).name
	if status == http.StatusConflict && reason != "alreadyExists" {
		e.Status = ""
	}
	return e.reply()
}

// refuse is an error under a gRPC code that its HTTP status does not imply.
func refuse(code, reason, format string, args ...any) reply {
	e := newError(rpcCodeFor(code, 0).status, "global", reason, fmt.Sprintf(format, args...))
	e.Status = code
	return e.reply()
}

func (c *call) notFound(name string) reply {
	reason := "notFound"
	if c.Service == SQL {
		reason = "instanceDoesNotExist"
	}
	return fail(http.StatusNotFound, reason, apiOf(c.Service).missing, name)
}

type rpcCode struct {
	name           string
	number, status int
}

// rpcCodes lists first the code that each HTTP status most often stands for.
var rpcCodes = []rpcCode{
	{"INVALID_ARGUMENT", 3, 400}, {"UNAUTHENTICATED", 16, 401}, {"PERMISSION_DENIED", 7, 403},
	{"NOT_FOUND", 5, 404}, {"ALREADY_EXISTS", 6, 409}, {"RESOURCE_EXHAUSTED", 8, 429},
	{"CANCELLED", 1, 499}, {"INTERNAL", 13, 500}, {"UNIMPLEMENTED", 12, 501},
	{"UNAVAILABLE", 14, 503}, {"DEADLINE_EXCEEDED", 4, 504}, {"FAILED_PRECONDITION", 9, 400},
	{"FAILED_PRECONDITION", 9, 412}, {"ABORTED", 10, 409}, {"OUT_OF_RANGE", 11, 400},
	{"DATA_LOSS", 15, 500}, {"UNKNOWN", 2, 500},
}

// rpcCodeFor finds a gRPC code by name, or failing that by HTTP status.
func rpcCodeFor(name string, status int) rpcCode {
	for _, c := range rpcCodes {
		if c.name == name {
			return c
		}
	}
	for _, c := range rpcCodes {
		if c.status == status {
			return c
		}
	}
	return rpcCode{"UNKNOWN", 2, http.StatusInternalServerError}
}
