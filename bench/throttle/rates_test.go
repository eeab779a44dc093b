package throttle

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/internal/testsize"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

func TestOneQuotaOverManyMethodsAndResourcesDrawsFewRefusals(t *testing.T) {
	cases := []struct {
		name           string
		quota          gcptest.Quota
		calls, workers int
		method, url    string
		endings        []string
	}{
		{
			"Secret Manager reads", gcptest.Quota{Limit: 1500}, 8000, 64, http.MethodGet, secretsAPI + "projects/demo/secrets/s",
			[]string{"", ":getIamPolicy", "/versions", "/versions/1", "/versions/1:access"},
		},
		{
			"IAM writes, bare", gcptest.Quota{Limit: 600, Style: gcptest.Bare429}, 4000, 24, http.MethodPost,
			"https://iam.googleapis.com/v1/projects/demo/serviceAccounts/a",
			[]string{":enable", ":disable", ":undelete", ":setIamPolicy", "/keys"},
		},
	}
	for _, tt := range testsize.Pick(cases[1:], cases) {
		runOnCloud(t, tt.name, func(t *testing.T, c *cloud) {
			c.SetQuota(gcptest.Match{}, tt.quota)
			time.Sleep(15 * time.Second)
			got := pool(t.Context(), transport.New(c), tt.calls, tt.workers, func(i int) call {
				return call{method: tt.method, url: fmt.Sprint(tt.url, i, tt.endings[i%len(tt.endings)])}
			})
			refused := 100 * ratio(got.refusals(), got.requests())
			t.Logf("%d failed, %.2f%% refused, %v", len(got.failed()), refused, got.took())
			wantNoFailures(t, "calls", got)
			wantAtMost(t, "percent refused", refused, 6)
		})
	}
}

// keepsUpWithBackoff runs a job with the limiter and with plain backoff, each on a
// cloud of its own.
func keepsUpWithBackoff(t *testing.T, name string, job func(*cloud, http.RoundTripper) results) {
	t.Run(name, func(t *testing.T) {
		var got, backoff results
		onCloud(t, func(_ *testing.T, c *cloud) { got = job(c, transport.New(c)) })
		onCloud(t, func(_ *testing.T, c *cloud) { backoff = job(c, transport.New(c, transport.WithoutThrottling())) })
		if backoff.refusals() == 0 {
			t.Fatal("the case is wrong: plain backoff drew no refusal")
		}
		times := ratio(got.took(), backoff.took())
		t.Logf("%d failed, %d refused, %.0f s, %.2f × backoff (%d failed, %d refused, %.0f s)", len(got.failed()), got.refusals(),
			got.took().Seconds(), times, len(backoff.failed()), backoff.refusals(), backoff.took().Seconds())
		wantNoFailures(t, "calls", got)
		wantAtMost(t, "time, as a multiple of backoff's", times, slowest)
	})
}

func TestAQuotaThatRefillsInSmallStepsIsUsedInFull(t *testing.T) {
	const says600 = `{"error":{"code":403,"errors":[{"domain":"usageLimits","reason":"rateLimitExceeded"}],
		"message":"Quota exceeded for quota metric 'Read requests' and limit 'Read requests per minute per region'.",
		"details":[{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"RATE_LIMIT_EXCEEDED","metadata":{"quota_limit_value":"600"}}]}}`
	tokens := func(limit, burst int, style gcptest.Refusal) gcptest.Quota {
		return gcptest.Quota{Kind: gcptest.TokenBucket, Limit: limit, Burst: burst, Style: style}
	}
	reads := inTurn(getDisk)
	cases := []struct {
		name           string
		quota          gcptest.Quota
		wording        string
		calls, workers int
		nth            func(int) call
	}{
		{"600 a minute, burst 1", tokens(600, 1, gcptest.StatedLimit), "", 3000, 32, reads},
		{"600 a minute, burst 10", tokens(600, 10, gcptest.StatedLimit), "", 3000, 32, reads},
		{"600 a minute, burst 20", tokens(600, 20, gcptest.StatedLimit), "", 3000, 32, reads},
		{"600 a minute, as 10 a second", gcptest.Quota{Limit: 10, Window: time.Second}, says600, 3000, 32, reads},
		{"10 a second, bare", gcptest.Quota{Limit: 10, Window: time.Second, Style: gcptest.Bare403}, "", 3000, 32, reads},
		{"Secret Manager, 1,200 a minute, burst 5, bare", tokens(1200, 5, gcptest.Bare429), "", 6000, 64, getSecret},
		{"Vertex AI, 120 a minute, burst 3", tokens(120, 3, gcptest.StatedLimit), "", 1000, 8, inTurn(generate("pro"))},
	}
	for _, tt := range testsize.Pick(cases[len(cases)-1:], cases) {
		keepsUpWithBackoff(t, tt.name, func(c *cloud, rt http.RoundTripper) results {
			c.seed(disk)
			c.SetQuota(gcptest.Match{}, tt.quota)
			c.wording = tt.wording
			time.Sleep(15 * time.Second)
			return pool(c.t.Context(), rt, tt.calls, tt.workers, tt.nth)
		})
	}
}

// A call that is refused many times running backs off for long, by chance. With
// this many calls, this slow, such luck moves a job's time by about 2%.
const (
	randomCalls   = 6000
	randomLatency = 400 * time.Millisecond
)

func TestRandomRefusalsCostNoMoreThanBackoff(t *testing.T) {
	cases := []struct {
		name    string
		style   gcptest.Refusal
		nth     func(int) call
		chances []float64
	}{
		{"Vertex AI, resource exhausted", gcptest.Exhausted429, inTurn(generate("pro")), []float64{0.002, 0.01, 0.05, 0.2}},
		{"Secret Manager, rate limit exceeded", gcptest.Bare429, getSecret, []float64{0.002, 0.02, 0.2}},
		{"Compute, rate limit exceeded", gcptest.Bare429, inTurn(get(computeAPI + zone)), []float64{0.002, 0.1}},
	}
	for _, tt := range testsize.Pick(cases[2:], cases) {
		for _, chance := range tt.chances {
			keepsUpWithBackoff(t, fmt.Sprintf("%s, %g%%", tt.name, 100*chance), func(c *cloud, rt http.RoundTripper) results {
				c.Latency = randomLatency
				c.SetQuota(gcptest.Match{}, gcptest.Quota{Kind: gcptest.RandomRefusals, Chance: chance, Seed: 1, Style: tt.style})
				return pool(c.t.Context(), rt, randomCalls, 8, tt.nth)
			})
		}
	}
}

// GKE's operations link to their project by its number.
func TestGKEPollsCountInTheCallsProject(t *testing.T) {
	onCloud(t, func(t *testing.T, c *cloud) {
		const clusters, perSecond = 20, 1
		name := func(i int) string { return fmt.Sprint(cluster, i) }
		for i := range clusters {
			c.seed(name(i))
		}
		c.DisableLog = false
		c.operationsTake(time.Minute)
		limiter := ratelimit.New(
			ratelimit.WithRate(ratelimit.Key{}, 1000, 1000), // makes every bucket show
			ratelimit.WithRate(ratelimit.Key{Project: "demo", Class: ratelimit.Read}, perSecond, 1),
		)
		got := stream(t.Context(), transport.New(c, transport.WithLimiter(limiter)), clusters, 0, func(i int) call { return labelCluster(name(i)) })

		polls := len(c.Requests(gcptest.Match{Class: gcptest.Poll}))
		t.Logf("%d polls in %v, in %d buckets", polls, got.took(), len(limiter.Buckets()))
		wantNoFailures(t, "changes", got)
		wantAtMost(t, "polls under the fixed rate", polls, 1+perSecond*int(got.took().Seconds()))
		for _, bucket := range limiter.Buckets() {
			if bucket.Key.Project != "demo" {
				t.Errorf("there is a bucket %v, want only those of project demo", bucket.Key)
			}
		}
	})
}

// Calls on many resources are sent out of turn now and then, in case the quota does not count them.
func TestRefusalsOutOfTurnFailNoCallInAQueueThatMoves(t *testing.T) {
	onCloud(t, func(t *testing.T, c *cloud) {
		c.SetQuota(gcptest.Match{}, gcptest.Quota{Limit: 1, Style: gcptest.Bare429})
		time.Sleep(15 * time.Second)
		wantNoFailures(t, "calls", stream(t.Context(), transport.New(c), 15, time.Second, getSecret))
	})
}
