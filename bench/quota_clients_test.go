package bench

import (
	"context"
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/time/rate"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

// A quotaClient is one way to call an API that has a quota.
type quotaClient struct {
	name string
	// wrap builds it over base. Only one peer is told the quota.
	wrap func(base http.RoundTripper, quota gcptest.Quota) http.RoundTripper
}

var gcpsettleClient = quotaClient{"gcpsettle", func(base http.RoundTripper, _ gcptest.Quota) http.RoundTripper {
	return transport.New(base, transport.WithLimiter(ratelimit.New()))
}}

var quotaPeers = []quotaClient{
	{"retryablehttp", func(base http.RoundTripper, _ gcptest.Quota) http.RoundTripper {
		return &retryablehttp.RoundTripper{Client: retryableOver(base)}
	}},
	{"+ retry 403", func(base http.RoundTripper, _ gcptest.Quota) http.RoundTripper {
		return retrying403(base)
	}},
	{"+ x/time/rate", func(base http.RoundTripper, q gcptest.Quota) http.RoundTripper {
		return retrying403(pacedAt{base, rate.NewLimiter(rate.Every(q.Window/time.Duration(q.Limit)), 1)})
	}},
}

func retryableOver(base http.RoundTripper) *retryablehttp.Client {
	c := retryablehttp.NewClient()
	c.HTTPClient, c.Logger = &http.Client{Transport: base}, nil
	return c
}

// retrying403 is go-retryablehttp taught that a 403 may pass, and given enough
// tries to outlast a window, which its default four do not.
func retrying403(base http.RoundTripper) http.RoundTripper {
	c := retryableOver(base)
	c.RetryMax = 14 // about five minutes, like gcpsettle's default
	c.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if err == nil && resp.StatusCode == http.StatusForbidden {
			return true, nil
		}
		return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
	}
	return &retryablehttp.RoundTripper{Client: c}
}

// pacedAt spends a token on every attempt.
type pacedAt struct {
	base    http.RoundTripper
	limiter *rate.Limiter
}

func (p pacedAt) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := p.limiter.Wait(req.Context()); err != nil {
		return nil, err
	}
	return p.base.RoundTrip(req)
}
