package relay

import (
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/internal/ttl"
)

// A scope is where a token is known to work.
type scope struct{ host, project string }

// A keyring keeps polls going after the token that started their operation has
// expired. A token does not say whose it is, so a poll uses its call's own for
// as long as Google takes it, and only then the latest that the child has used
// with success on the same host and project. The child's own requests are never touched.
type keyring struct {
	latest  ttl.Map[scope, string]
	expired ttl.Map[string, struct{}]
}

func (k *keyring) note(req *http.Request, where scope) {
	if token := req.Header.Get("Authorization"); token != "" && where.project != "" {
		k.latest.Put(where, token, time.Now().Add(ledger.LongestToken))
	}
}

// poll sends a poll. After a 401 the watcher polls again, and gets the newer token.
func (k *keyring) poll(base http.RoundTripper, req *http.Request, where scope) (*http.Response, error) {
	own := req.Header.Get("Authorization")
	_, expired := k.expired.Get(own)
	if newer, found := k.latest.Get(where); found && expired {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", newer)
	}
	resp, err := base.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && own != "" {
		k.expired.Put(own, struct{}{}, time.Now().Add(ledger.LongestToken))
	}
	return resp, err
}
