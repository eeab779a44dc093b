package otel

import (
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/gcpsettle/gcpsettle/internal/observe"
)

// The keys of the semantic conventions.
const (
	keyService   attribute.Key = "gcp.client.service"
	keyStatus    attribute.Key = "http.response.status_code"
	keyErrorType attribute.Key = "error.type"
)

const (
	keyMethod        attribute.Key = "gcpsettle.method"
	keyProject       attribute.Key = "gcpsettle.project"
	keyLocation      attribute.Key = "gcpsettle.location"
	keyOutcome       attribute.Key = "gcpsettle.outcome"
	keyJoined        attribute.Key = "gcpsettle.joined"
	keyPolls         attribute.Key = "gcpsettle.polls"
	keyResends       attribute.Key = "gcpsettle.resends"
	keyQueueTime     attribute.Key = "gcpsettle.queue.time"
	keyOmittedEvents attribute.Key = "gcpsettle.omitted_events"
	keyMessage       attribute.Key = "gcpsettle.message"
	keyUntil         attribute.Key = "gcpsettle.until"

	keyName       attribute.Key = "gcpsettle.operation.name"
	keyType       attribute.Key = "gcpsettle.operation.type"
	keyTarget     attribute.Key = "gcpsettle.operation.target"
	keyErrorCodes attribute.Key = "gcpsettle.operation.error_codes"
	keyOpStatus   attribute.Key = "gcpsettle.operation.status"
	keyProgress   attribute.Key = "gcpsettle.operation.progress"
	keyState      attribute.Key = "gcpsettle.target.state"
	keyWarning    attribute.Key = "gcpsettle.warning.code"

	keyCause  attribute.Key = "gcpsettle.resend.cause"
	keyDelay  attribute.Key = "gcpsettle.resend.delay"
	keyChange attribute.Key = "gcpsettle.resend.change"
	keyPoll   attribute.Key = "gcpsettle.resend.poll"

	keyQuota   attribute.Key = "gcpsettle.quota"
	keyBucket  attribute.Key = "gcpsettle.bucket.key"
	keyRegion  attribute.Key = "gcpsettle.bucket.region"
	keyClass   attribute.Key = "gcpsettle.bucket.class"
	keyScope   attribute.Key = "gcpsettle.bucket.scope"
	keyWaiting attribute.Key = "gcpsettle.bucket.waiting"
	keyLine    attribute.Key = "gcpsettle.bucket.line"
	keyOpensAt attribute.Key = "gcpsettle.bucket.opens_at"
)

// other is the conventions' stand-in for a value outside a bounded set.
const other = "_OTHER"

// boundedService replaces the host that stands for a service of unknown name.
func boundedService(service string) string {
	if service == "" || strings.ContainsFunc(service, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }) {
		return other
	}
	return service
}

func boundedMethod(call observe.Call) string {
	if call.Name != "" {
		return call.Name
	}
	switch call.Method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
		return call.Method
	}
	return other
}

// attributes is a list that leaves out empty values.
type attributes []attribute.KeyValue

func (a attributes) text(key attribute.Key, value string) attributes {
	if value == "" {
		return a
	}
	return append(a, key.String(clip(value)))
}

func (a attributes) number(key attribute.Key, value int) attributes {
	if value == 0 {
		return a
	}
	return append(a, key.Int(value))
}

func (a attributes) time(key attribute.Key, value time.Time) attributes {
	if value.IsZero() {
		return a
	}
	return append(a, key.String(value.UTC().Format(time.RFC3339)))
}

const maxText = 2048

// clip makes a text short, and valid UTF-8: OTLP rejects a whole batch over one bad byte.
func clip(text string) string {
	if len(text) > maxText {
		// A copy, so that the span does not hold the rest of a large answer.
		return strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
