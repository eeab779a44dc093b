package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/account"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/actions"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/child"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/export"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/proxy"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/trust"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

const (
	// lastLook is all the time that operations get once the user has asked a run to end.
	lastLook = 3 * time.Second
	// quietFollow is how long operations are followed before the user is told why nothing happens.
	quietFollow = 3 * time.Second
)

// A session is the life of one proxy, from the check of its flags to its report. run and serve each have one.
type session struct {
	flags  proxyFlags
	stderr *notice.Printer

	upstream  *url.URL
	store     *redis.Client
	limiter   *ratelimit.Limiter
	report    *os.File
	telemetry *export.Session

	// These are set by start.
	ctx     context.Context
	stop    context.CancelCauseFunc
	bundles *trust.Bundles
	network http.RoundTripper
	account *account.Account
	calls   *relay.Relay
	proxy   *proxy.Proxy
}

// openSession checks all that can be wrong with the flags.
func openSession(ctx context.Context, flags proxyFlags, telemetry export.Config, stderr *notice.Printer) (*session, error) {
	s := &session{flags: flags, stderr: stderr}
	if err := s.open(ctx); err != nil {
		s.close(err)
		return nil, err
	}
	telemetry.Version, telemetry.Warn = version(), func(text string) { stderr.Print(text) }
	s.telemetry = export.Start(ctx, telemetry)
	return s, nil
}

func (s *session) open(ctx context.Context) (err error) {
	if s.flags.upstream != "" {
		s.upstream, err = serverURL("upstream", s.flags.upstream)
		if err != nil {
			return err
		}
	}
	if source, address := s.flags.store(); address != "" {
		s.store, err = openStore(ctx, source, address, s.stderr)
		if err != nil {
			return err
		}
	}
	s.limiter, err = newLimiter(s.flags.rate, s.store, s.stderr)
	if err == nil && s.flags.report != "" {
		s.report, err = openReport(s.flags.report)
	}
	return err
}

func openReport(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdout, nil
	}
	// Emptying it now also keeps an earlier run's report from passing for this one's.
	// It is appended to, since it may be the command's own stdout.
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write the report: %w", err)
	}
	return file, nil
}

// listening holds what only a server sets.
type listening struct {
	lasting bool
	port    uint16
	certDir string
	local   http.Handler
}

// start makes the proxy listen.
func (s *session) start(ctx context.Context, how listening) error {
	ca, err := authority.New()
	if err != nil {
		return err
	}
	s.bundles, err = trust.Write(how.certDir, ca.PEM(), os.Getenv)
	if err != nil {
		return err
	}
	network := proxy.NewNetwork(os.Getenv, s.bundles.Roots, s.upstream)
	s.startRelay(ctx, network, how.lasting)
	s.proxy, err = proxy.Start(proxy.Config{Issue: ca.Issue, Calls: s.calls, Network: network, Warn: s.stderr.Warn, Port: how.port, Local: how.local})
	return err
}

func (s *session) startRelay(ctx context.Context, network http.RoundTripper, lasting bool) {
	s.ctx, s.stop = context.WithCancelCause(s.telemetry.Within(ctx))
	tally := account.Config{Telemetry: s.telemetry, FixedRate: s.flags.rate > 0}
	if s.flags.verbose {
		tally.Verbose = s.stderr
	}
	s.network, s.account = network, account.New(tally)
	config := relay.Config{
		Base: s.network, Limiter: s.limiter, Hold: s.flags.hold, MaxDelay: time.Duration(s.flags.maxDelay),
		Background: s.flags.follow > 0, Lasting: lasting, OnFailure: s.stderr.Failures(),
		OnResend: s.stderr.Resending, OnQueue: s.stderr.Queues(float64(s.flags.rate)),
		Meter: s.account, Options: s.account.Options(),
	}
	if !lasting {
		config.OnLongRun = collectSooner
	}
	s.calls = relay.New(s.ctx, config)
}

// env returns the variables that a client needs, as NAME=VALUE.
func (s *session) env() []string {
	return slices.Concat(s.proxy.Env(os.Getenv), s.bundles.Env, trust.GoEnv(runtime.GOOS, os.Getenv))
}

// stopListening drops every client.
func (s *session) stopListening() {
	if s.proxy != nil {
		s.proxy.Close()
	}
	if s.bundles != nil {
		s.bundles.Remove()
	}
	s.proxy, s.bundles = nil, nil
}

// finish follows what the clients have left, and reports. One of the signals cuts that short.
func (s *session) finish(ended child.Exit, signals <-chan os.Signal) *exit {
	go stopOnSignal(s.ctx, signals, s.stop)
	s.stopListening()
	limit := time.Duration(s.flags.follow)
	if ended.Stopping {
		limit = min(limit, lastLook)
	}
	operations := s.follow(limit)

	result := report.NewRun(report.Command{ExitCode: ended.Code, Signal: int(ended.Signal)}, s.calls.Calls(), operations, s.flags.strict)
	_, expired := s.calls.Ledger().Outcomes()
	result.SetExpired(expired, s.flags.strict)
	var reader http.RoundTripper
	if s.flags.follow > 0 && !ended.Stopping {
		reader = s.account.Reader(s.network, s.limiter)
	}
	s.account.Complete(s.ctx, &result, s.calls.Ledger(), reader)
	end := &exit{code: result.ExitCode, signal: ended.Signal}
	var interrupt *exit
	if errors.As(context.Cause(s.ctx), &interrupt) && end.code == 0 {
		end, result.ExitCode = interrupt, interrupt.code
	}
	if err := s.publish(result); err != nil {
		end.cause = fmt.Errorf("cannot write the report: %w", err)
		end.code = cmp.Or(end.code, exitTrouble)
	}
	return end
}

func (s *session) follow(limit time.Duration) []report.Noted {
	if open := s.calls.Open(); open > 0 && limit > quietFollow {
		defer time.AfterFunc(quietFollow, func() {
			s.stderr.Print(fmt.Sprintf("following %s that the command did not wait for, for up to %v; Ctrl-C stops that",
				report.Count(open, "operation"), limit))
		}).Stop()
	}
	return s.calls.Follow(s.ctx, limit)
}

func (s *session) publish(result report.Run) error {
	resume := "gcpsettle wait"
	if s.upstream != nil {
		resume += " --endpoint " + s.upstream.String()
	}
	// The lines come first, and so end any that the command has left unfinished.
	s.stderr.Print(result.Lines(resume)...)
	if err := actions.Publish(result, os.Getenv, os.Stderr); err != nil {
		s.stderr.Print(err.Error())
	}
	if s.report == nil {
		return nil
	}
	return errors.Join(report.WriteJSON(s.report, result), s.report.Close())
}

// close frees whatever has been set up. The error is the one that the process ends with.
func (s *session) close(err error) {
	s.stopListening()
	if s.stop != nil {
		s.stop(nil)
	}
	if s.telemetry != nil {
		end := &exit{code: exitTrouble}
		errors.As(err, &end)
		s.telemetry.Close(end.code)
	}
	if s.store != nil {
		_ = s.store.Close()
	}
}

// stopOnSignal ends ctx, with an [*exit] as its cause, when a signal asks this process to end.
func stopOnSignal(ctx context.Context, signals <-chan os.Signal, stop context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case sig := <-signals:
			if number, ok := sig.(syscall.Signal); ok && child.Stops(sig) {
				stop(&exit{code: 128 + int(number), signal: number})
			}
		}
	}
}

// collectSooner is for a long run, whose heap is mostly its list of operations.
// By default Go would let the heap grow to twice that.
func collectSooner() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(15)
	}
}
