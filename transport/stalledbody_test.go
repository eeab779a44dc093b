package transport_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/transport"
)

func TestAnEarlyAnswerDoesNotWaitForAStalledBody(t *testing.T) {
	for name, c := range map[string]struct {
		url    string
		answer reply
	}{
		"a conflict, when an etag may yet come": {"https://monitoring.googleapis.com/v3/projects/p/alertPolicies", statusError(409, "ABORTED", "m")},
		"a 5xx, when a key may yet come":        {"https://dataproc.googleapis.com/v1/projects/p/regions/r/jobs:submit", unavailable},
		"a change that is remembered":           {"https://iam.googleapis.com/v1/projects/p/serviceAccounts", ok(`{}`)},
	} {
		virtual(t, name, func(t *testing.T) {
			body, writer := io.Pipe()
			defer time.AfterFunc(time.Hour, func() { _ = writer.Close() }).Stop()
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url, body)
			must(t, err)
			got := do(transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
				_ = req.Body.Close()
				return c.answer.to(req)
			})), req)
			wantStatus(t, got, c.answer.status)
			wantBetween(t, got.took, 0, 0)
		})
	}
}
