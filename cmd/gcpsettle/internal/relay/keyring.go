package relay

import (
	"net/http"
	"sync"
)

// A scope is where a token is known to work.
type scope struct{ host, project string }

// A keyring keeps polls going after the token that started their operation has
// expired. A token does not say whose it is, so a poll uses its call's own for
// as long as Google takes it, and only then the latest that the child has used
// with success on the same host and project. The child's own requests are never touched.
type keyring struct {
	mu      sync.Mutex
	latest  map[scope]string
	expired map[string]bool
}

func (k *keyring) note(req *http.Request, where scope) {
	token := req.Header.Get("Authorization")
	if token == "" || where.project == "" {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.latest == nil {
		k.latest = map[scope]string{}
	}
	k.latest[where] = token
}

// poll sends a poll. After a 401 the watcher polls again, and gets the newer token.
func (k *keyring) poll(base http.RoundTripper, req *http.Request, where scope) (*http.Response, error) {
	own := req.Header.Get("Authorization")
	k.mu.Lock()
	newer, expired := k.latest[where], k.expired[own]
	k.mu.Unlock()
	if expired && newer != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", newer)
	}
	resp, err := base.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && own != "" {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.expired == nil {
			k.expired = map[string]bool{}
		}
		k.expired[own] = true
	}
	return resp, err
}
