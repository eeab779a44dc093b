package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/account"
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
	// lastLook is all the time that operations get once the user has asked the run to end.
	lastLook = 3 * time.Second
	// quietFollow is how long operations are followed before the user is told why nothing happens.
	quietFollow = 3 * time.Second
)

// A supervisor takes one command from its start to its report.
type supervisor struct {
	flags     runFlags
	upstream  *url.URL
	limiter   *ratelimit.Limiter
	telemetry *export.Session
	stderr    *notice.Printer
}

func (s *supervisor) supervise(ctx context.Context, args []string) (report.Run, *exit, error) {
	signals := child.Catch() // from here on there are files to remove
	ctx, stop := context.WithCancelCause(s.telemetry.Within(ctx))
	defer stop(nil)

	ca, err := authority.New()
	if err != nil {
		return report.Run{}, nil, err
	}
	bundles, err := trust.Write(ca.PEM(), os.Getenv)
	if err != nil {
		return report.Run{}, nil, err
	}
	defer bundles.Remove()
	network := proxy.NewNetwork(os.Getenv, bundles.Roots, s.upstream)
	tally := s.newAccount()
	calls := relay.New(ctx, relay.Config{
		Base: network, Limiter: s.limiter, Hold: s.flags.hold, MaxDelay: time.Duration(s.flags.maxDelay),
		Background: s.flags.follow > 0, OnFailure: s.stderr.Failures(), OnLongRun: collectSooner,
		OnResend: s.stderr.Resending, OnQueue: s.stderr.Queues(float64(s.flags.rate)),
		Meter: tally, Options: tally.Options(),
	})
	server, err := proxy.Start(proxy.Config{Issue: ca.Issue, Calls: calls, Network: network, Warn: s.stderr.Warn})
	if err != nil {
		return report.Run{}, nil, err
	}

	cmd := child.Command(args)
	cmd.Env = slices.Concat(os.Environ(), bundles.Env, server.Env(os.Getenv), trust.GoEnv(runtime.GOOS, os.Getenv), s.telemetry.Env())
	if warning := caveat(runtime.GOOS, cmd.Path, os.Getenv); warning != "" {
		s.stderr.Warn(warning)
	}
	ended, err := child.Run(cmd, signals)
	if err != nil {
		server.Close()
		return report.Run{}, nil, notStarted(args[0], err)
	}

	go stopOnSignal(ctx, signals, stop)
	server.Close()
	bundles.Remove()
	limit := time.Duration(s.flags.follow)
	if ended.Stopping {
		limit = min(limit, lastLook)
	}
	operations := s.follow(ctx, calls, limit)

	result := report.NewRun(report.Command{ExitCode: ended.Code, Signal: int(ended.Signal)}, calls.Calls(), operations, s.flags.strict)
	var reader http.RoundTripper
	if s.flags.follow > 0 && !ended.Stopping {
		reader = tally.Reader(network, s.limiter)
	}
	tally.Complete(ctx, &result, calls.Ledger(), reader)
	end := &exit{code: result.ExitCode, signal: ended.Signal}
	var interrupt *exit
	if errors.As(context.Cause(ctx), &interrupt) && end.code == 0 {
		end, result.ExitCode = interrupt, interrupt.code
	}
	return result, end, nil
}

func (s *supervisor) newAccount() *account.Account {
	config := account.Config{Telemetry: s.telemetry, FixedRate: s.flags.rate > 0}
	if s.flags.verbose {
		config.Verbose = s.stderr
	}
	return account.New(config)
}

func (s *supervisor) follow(ctx context.Context, calls *relay.Relay, limit time.Duration) []report.Noted {
	if open := calls.Open(); open > 0 && limit > quietFollow {
		defer time.AfterFunc(quietFollow, func() {
			s.stderr.Print(fmt.Sprintf("following %s that the command did not wait for, for up to %v; Ctrl-C stops that",
				report.Count(open, "operation"), limit))
		}).Stop()
	}
	return calls.Follow(ctx, limit)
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

func notStarted(name string, err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exit{code: exitNotFound, cause: fmt.Errorf("%s: command not found", name)}
	}
	if inner := errors.Unwrap(err); inner != nil {
		err = inner
	}
	return &exit{code: exitCannotExec, cause: fmt.Errorf("%s: cannot be run: %w", name, err)}
}

// caveat says why the program at path will not work through the proxy, if that can be told in advance.
func caveat(goos, path string, getenv func(string) string) string {
	name := filepath.Base(path)
	if strings.TrimSuffix(name, filepath.Ext(name)) == "gcloud" && trust.GcloudHasOwnProxy(getenv) {
		return "gcloud's proxy/address property takes its calls past gcpsettle; unset it and set HTTPS_PROXY instead"
	}
	if why := trust.WhyGoDistrusts(goos, path, getenv); why != "" {
		return name + "'s calls to Google are likely to fail, since " + why
	}
	return ""
}
