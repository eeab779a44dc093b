package relay

import (
	"context"
	"net/http"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/httpadapter"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// glance polls an operation once, and reads its target once if it has succeeded
// and a readiness test applies. Between glances an operation costs no goroutine
// and no connection. The call is left with the last answer's status.
func (r *Relay) glance(ctx context.Context, c *call, op opwatch.Operation, skipReadiness bool) (opwatch.Operation, error) {
	c.project = op.Project
	watcher := opwatch.Watcher{Transport: once{r.transport}, SkipGKEReadiness: skipReadiness}
	return watcher.Wait(transport.WithCallOptions(withCall(ctx, c), transport.WithoutResending()), op)
}

// once makes a wait do what [opwatch.Watcher.Check] does. That takes a token, which
// has none of the call's credentials.
type once struct{ *httpadapter.Transport }

func (o once) Resume(ctx context.Context, w *opwatch.Watcher, op opwatch.Operation, how apicall.Resume) (opwatch.Operation, error) {
	how.Once = true
	return o.Transport.Resume(ctx, w, op, how)
}

// failedForGood reports whether a glance failed in a way that time rarely cures.
func (c *call) failedForGood(err error) bool {
	return err != nil && !c.refused && c.status != 0 && c.status != http.StatusRequestTimeout && c.status < http.StatusInternalServerError
}
