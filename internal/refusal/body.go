package refusal

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// An errorBody is the "error" of Google's error responses.
type errorBody struct {
	Message string
	Errors  []struct{ Reason, Message string }
	Details []detail
	// Operation is set when this library made the response from a failed operation.
	Operation string `json:"gcpsettleOperation"`
}

// A detail is an ErrorInfo, a RetryInfo or a QuotaFailure.
type detail struct {
	Reason     string
	Metadata   map[string]scalar
	Metadatas  map[string]scalar // Compute's spelling
	RetryDelay scalar
	Violations []struct {
		QuotaID, QuotaMetric, Description string
		QuotaValue                        scalar
		QuotaDimensions                   struct{ Model scalar }
	}
}

// A scalar is a JSON string or number, as text.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	*s = scalar(bytes.Trim(data, `"`))
	return nil
}

// parseBody reads an object, or an object inside an array. Fields of an
// unexpected type are skipped, and anything else, such as HTML, is left empty.
func parseBody(data []byte) errorBody {
	data = bytes.TrimPrefix(bytes.TrimSpace(data), []byte("["))
	var envelope struct{ Error errorBody }
	_ = json.NewDecoder(bytes.NewReader(data)).Decode(&envelope)
	body := envelope.Error
	if body.Message == "" && len(body.Errors) > 0 {
		body.Message = body.Errors[0].Message
	}
	return body
}

func (b *errorBody) hasReason(reasons ...string) bool {
	for _, e := range b.Errors {
		if slices.Contains(reasons, e.Reason) {
			return true
		}
	}
	return slices.ContainsFunc(b.Details, func(d detail) bool { return slices.Contains(reasons, d.Reason) })
}

// hasSharpReason reports whether a reason says more than the status does. The
// message may then quote the user's own words, and must not be searched.
func (b *errorBody) hasSharpReason() bool {
	for _, e := range b.Errors {
		if e.Reason != "" && e.Reason != "failedPrecondition" && e.Reason != "badRequest" {
			return true
		}
	}
	return false
}

// metadata returns an ErrorInfo value. The key is in lower case with no
// underscores, since Google writes both snake_case and camelCase.
func (b *errorBody) metadata(key string) string {
	for _, d := range b.Details {
		for _, pairs := range []map[string]scalar{d.Metadata, d.Metadatas} {
			for k, value := range pairs {
				if strings.EqualFold(strings.ReplaceAll(k, "_", ""), key) {
					return string(value)
				}
			}
		}
	}
	return ""
}

func (b *errorBody) retryDelay() (delay time.Duration) {
	for _, d := range b.Details {
		if hint, err := time.ParseDuration(string(d.RetryDelay)); err == nil {
			delay = max(delay, hint)
		}
	}
	return delay
}

// Message returns the message in an error's body, if it has one.
func Message(body []byte) string { return parseBody(body).Message }
