package relay

import (
	"context"
	"net/http"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

// A Meter watches the traffic on both sides of the library.
type Meter interface {
	// Begin comes before each of the child's calls. It returns the call's context, and
	// a function for when the call has ended.
	Begin(context.Context, *apicall.Description) (_ context.Context, end func())
	// Wrap is given what sends each attempt and each poll, and returns what to use for it.
	Wrap(http.RoundTripper) http.RoundTripper
}

type noMeter struct{}

func (noMeter) Begin(ctx context.Context, _ *apicall.Description) (context.Context, func()) {
	return ctx, func() {}
}

func (noMeter) Wrap(sender http.RoundTripper) http.RoundTripper { return sender }

// Ledger returns the run's operations.
func (r *Relay) Ledger() *ledger.Ledger { return &r.ledger }
