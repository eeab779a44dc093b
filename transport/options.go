package transport

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/internal/engine"
	"github.com/gcpsettle/gcpsettle/internal/httpadapter"
	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// An Option configures [New] or [NewClient]. Every [CallOption] is an Option too.
type Option interface {
	apply(*config) error
}

type config struct {
	settings      engine.Settings
	clientOptions []option.ClientOption
	limiter       *ratelimit.Limiter
	noThrottling  bool
	logger        *slog.Logger
	telemetry     observe.Observer // nil for none
}

type optionFunc func(*config) error

func (f optionFunc) apply(c *config) error { return f(c) }

func newConfig(opts []Option) (*config, error) {
	cfg := &config{settings: engine.DefaultSettings(), telemetry: defaultTelemetry()}
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("transport: an option is nil")
		}
		if err := opt.apply(cfg); err != nil {
			return nil, fmt.Errorf("transport: %w", err)
		}
	}
	return cfg, nil
}

func (c *config) wrap(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return &httpadapter.Transport{Base: base, Engine: c.newEngine()}
}

func (c *config) newEngine() *engine.Engine {
	e := &engine.Engine{Limiter: c.limiter, Settings: c.settings, NotSent: notSent}
	if e.Limiter == nil && !c.noThrottling {
		e.Limiter = ratelimit.New(ratelimit.WithLogger(c.logger))
	}
	if c.telemetry != nil {
		e.Observers = append(e.Observers, c.telemetry)
	}
	if c.logger != nil {
		e.Observers = append(e.Observers, logObserver{c.logger})
	}
	return e
}

// WithClientOptions gives [NewClient] its credentials, scopes, quota project,
// API key, user agent or client certificate. An endpoint goes to the service's
// own constructor, not here.
func WithClientOptions(opts ...option.ClientOption) Option {
	return optionFunc(func(c *config) error {
		if slices.Contains(opts, nil) {
			return errors.New("WithClientOptions: an option is nil")
		}
		c.clientOptions = append(c.clientOptions, opts...)
		return nil
	})
}

// WithLimiter throttles with l, which may have fixed rates or a shared store,
// and may serve many transports. By default each transport has its own limiter,
// which learns from Google's refusals.
func WithLimiter(l *ratelimit.Limiter) Option {
	return optionFunc(func(c *config) error {
		if l == nil {
			return errors.New("WithLimiter: the limiter is nil; use WithoutThrottling for none")
		}
		c.limiter, c.noThrottling = l, false
		return l.Err()
	})
}

// WithoutThrottling never queues a request. A refused call still backs off and is resent.
func WithoutThrottling() Option {
	return optionFunc(func(c *config) error {
		c.limiter, c.noThrottling = nil, true
		return nil
	})
}

// WithLogger logs waits, resends and outcomes to l. By default, or if l is nil,
// nothing is logged.
func WithLogger(l *slog.Logger) Option {
	return optionFunc(func(c *config) error {
		c.logger = l
		return nil
	})
}
