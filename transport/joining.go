package transport

import "github.com/gcpsettle/gcpsettle/internal/engine"

// WithoutJoining makes a call start a change of its own, and leave nothing for another.
//
// By default a call that ends without its outcome is remembered. The same call, made
// again through the same client, then joins its operation or reuses its requestId, so
// a retry layer does not apply it twice. That holds while the operation runs and for
// two minutes after the caller gave up, until the outcome has been given or another
// change to the resource goes through the client.
func WithoutJoining() CallOption {
	return set(func(s *engine.Settings) { s.NoJoining = true })
}
