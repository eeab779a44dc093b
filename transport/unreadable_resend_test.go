package transport_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

func TestAnUnreadableSuccessIsAskedForAgainOnlyWithAKey(t *testing.T) {
	done := ok(computeOp("DONE", ""))
	for name, c := range map[string]struct {
		url     string
		first   reply
		sends   int
		unknown bool
	}{
		"empty":             {disksURL, ok(""), 2, false},
		"HTML":              {disksURL, ok(signInPage), 2, false},
		"zipped HTML":       {disksURL, zipped(signInPage), 2, false},
		"a 204":             {disksURL, reply{status: http.StatusNoContent}, 1, false},
		"protobuf":          {disksURL + "?alt=proto", ok("\x0a\x01o"), 1, false},
		"a byte order mark": {disksURL, ok("\ufeff" + done.body), 1, false},
		"with no key":       {sqlURL, ok(""), 1, true},
		"from a stub":       {"http://127.0.0.1:1/compute/v1/projects/p/global/networks", ok(""), 1, true},
	} {
		virtual(t, name, func(t *testing.T) {
			base := play(c.first, done)
			got := post(t.Context(), transport.New(base), c.url, diskBody)
			if len(base.sent) != c.sends || errors.As(got.err, new(*opwatch.UnknownError)) != c.unknown {
				t.Fatalf("%d requests, and got %s", len(base.sent), got.text())
			}
			if c.sends > 1 && (got.body != done.body || base.sent[0].URL.RawQuery != base.sent[1].URL.RawQuery) {
				t.Errorf("got %s from %s", got.text(), base.sent[1].URL)
			}
		})
	}
}
