package ledger_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

func TestAPollEndsAnOperationHoweverItsURLIsSpelt(t *testing.T) {
	const policy = "policies/cloudresourcemanager.googleapis.com%2Fprojects%2F1/denypolicies/d"
	for _, tc := range []struct{ name, poll string }{
		{policy + "/operations/o", "https://iam.googleapis.com/v2/" + policy + "/operations/o"},
		{policy + "/operations/o", "https://IAM.googleapis.com./v2/" + strings.ReplaceAll(policy, "%", "%25") + "/operations/o"},
		{"operations/a%2Fb", "https://iam.googleapis.com/v2/operations/a%2Fb"},
		{"operations/a%2Fb", "https://iam.googleapis.com/v2/operations/a%252Fb"},
		{"operations/o", "https://iam.googleapis.com/v2/operations/o/wait/"},
	} {
		var l ledger.Ledger
		l.Started(l.Begin(httptest.NewRequest(http.MethodPost, "https://iam.googleapis.com/v2/policies", nil)), opwatch.Operation{Service: "iam", Name: tc.name})
		poll := l.Begin(httptest.NewRequest(http.MethodGet, tc.poll, nil))
		resp := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"name":"` + tc.name + `","done":true}`))}
		l.Watch(t.Context(), poll, resp)
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || l.Open() != 0 {
			t.Errorf("%s left %s open (%v)", tc.poll, tc.name, err)
		}
	}
}
