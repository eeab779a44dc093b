// Package account gathers what there is to say about the calls that go through a relay:
// the report, the lines of --verbose, and the spans and metrics. It knows nothing of
// the processes that make the calls.
package account

import (
	"context"
	"net/http"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/export"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/quota"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

// Config sets up an Account.
type Config struct {
	Telemetry *export.Session
	// Verbose, if not nil, prints each request, wait and resend.
	Verbose *notice.Printer
	// FixedRate says that the user has set one.
	FixedRate bool
}

// An Account is a relay's meter. It is safe for concurrent use.
type Account struct {
	config Config
	start  time.Time
	quotas quota.Meter
}

// New begins an account.
func New(config Config) *Account {
	return &Account{config: config, start: time.Now(), quotas: quota.Meter{Fixed: config.FixedRate}}
}

// Options returns those that the relay's transport needs.
func (a *Account) Options() []transport.Option {
	options := []transport.Option{a.config.Telemetry.Option()}
	if a.config.Verbose != nil {
		options = append(options, transport.WithLogger(a.config.Verbose.Logger()))
	}
	return options
}

// Begin counts a call, and puts it under the run's span.
func (a *Account) Begin(ctx context.Context, call *apicall.Description) (context.Context, func()) {
	return a.quotas.Begin(a.config.Telemetry.Within(ctx), call)
}

// Wrap watches what the library sends.
func (a *Account) Wrap(sender http.RoundTripper) http.RoundTripper {
	if a.config.Verbose != nil {
		sender = a.config.Verbose.Requests(sender)
	}
	return a.quotas.Wrap(sender)
}

// Reader returns what [Account.Complete] can read resources with, through base.
func (a *Account) Reader(base http.RoundTripper, limiter *ratelimit.Limiter) http.RoundTripper {
	return transport.New(a.Wrap(base), append(a.Options(), transport.WithLimiter(limiter))...)
}

// Complete adds the account to a report of the ledger's operations. Unless reader is nil,
// it asks Google which of the resources that failures may have left are there.
func (a *Account) Complete(ctx context.Context, run *report.Run, book *ledger.Ledger, reader http.RoundTripper) {
	run.LeftBehind = verify(ctx, book.LeftBehind(run.Command.ExitCode != 0), reader)
	run.Quotas = a.quotas.Quotas()
	run.Start, run.End = report.TimeOf(a.start), report.TimeOf(time.Now())
	a.config.Telemetry.Describe(*run)
}
