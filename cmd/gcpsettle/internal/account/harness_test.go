package account_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/account"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/export"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

const (
	compute  = "https://compute.googleapis.com/compute/v1/"
	zone     = "projects/demo/zones/us-central1-a"
	disks    = compute + zone + "/disks"
	gke      = "https://container.googleapis.com/v1/"
	clusters = "projects/demo/locations/us-central1/clusters"
	token    = "secret-token"
)

// settings are the flags of a run.
type settings struct {
	hold    bool
	rate    rate.Limit
	verbose *notice.Printer
}

// A run is a relay with an account in front of a fake, on virtual time that begins with a minute.
type run struct {
	*testing.T
	cloud   *gcptest.Server
	base    http.HandlerFunc // if set, answers in place of the cloud
	limiter *ratelimit.Limiter
	account *account.Account
	relay   *relay.Relay
	noReads bool
}

func inRun(t *testing.T, name string, flags settings, test func(*run)) {
	t.Run(name, func(t *testing.T) {
		t.Setenv("OTEL_SDK_DISABLED", "true")
		synctest.Test(t, func(t *testing.T) {
			r := &run{T: t, cloud: new(gcptest.Server), limiter: ratelimit.New()}
			if flags.rate > 0 {
				r.limiter = ratelimit.New(ratelimit.WithRate(ratelimit.Key{}, flags.rate, 1))
			}
			r.account = account.New(account.Config{Telemetry: export.Start(t.Context(), export.Config{}), Verbose: flags.verbose, FixedRate: flags.rate > 0})
			r.relay = relay.New(t.Context(), relay.Config{Base: r, Limiter: r.limiter, Hold: flags.hold, Meter: r.account, Options: r.account.Options()})
			test(r)
		})
	})
}

func (r *run) RoundTrip(req *http.Request) (*http.Response, error) {
	if r.base == nil {
		return r.cloud.RoundTrip(req)
	}
	w := httptest.NewRecorder()
	r.base(w, req)
	return w.Result(), nil
}

// call makes a call as the command, and returns its status.
func (r *run) call(method, url, body string) int {
	req, err := http.NewRequestWithContext(r.Context(), method, url, strings.NewReader(body))
	if err != nil {
		r.Error(err)
		return 0
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := r.relay.RoundTrip(req)
	if err != nil {
		return 0
	}
	defer func() { _ = resp.Body.Close() }()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode
}

// change makes a call, and lets its operation end unseen.
func (r *run) change(method, url, body string) {
	r.Helper()
	if status := r.call(method, url, body); status != http.StatusOK {
		r.Fatalf("%s %s: %d", method, url, status)
	}
	time.Sleep(5 * time.Second)
}

// burst makes n calls at once, to each URL in turn, and waits for them.
func (r *run) burst(n int, method string, urls ...string) {
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { r.call(method, urls[i%len(urls)], "") })
	}
	calls.Wait()
}

// end returns the report, after a command with that exit code.
func (r *run) end(code int) report.Run {
	operations := r.relay.Follow(r.Context(), 10*time.Minute)
	result := report.NewRun(report.Command{ExitCode: code}, r.relay.Calls(), operations, false)
	reader := r.account.Reader(r, r.limiter)
	if r.noReads {
		reader = nil
	}
	r.account.Complete(r.Context(), &result, r.relay.Ledger(), reader)
	return result
}

func (r *run) says(result report.Run, wants ...string) {
	r.Helper()
	text := strings.Join(result.Lines(""), "\n")
	for _, want := range wants {
		if !strings.Contains(text, want) {
			r.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}
