package transport

import (
	"errors"

	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/otel"
)

// defaultTelemetry returns the observer of a transport that is given none.
func defaultTelemetry() observe.Observer { return otel.New().(observe.Observer) }

// WithTelemetry sends spans and metrics to the providers of t. By default they
// go to OpenTelemetry's global providers, even if those are set later.
func WithTelemetry(t otel.Telemetry) Option {
	return optionFunc(func(c *config) error {
		observer, ok := t.(observe.Observer)
		if !ok {
			return errors.New("WithTelemetry: the telemetry is not from otel.New; use WithoutTelemetry for none")
		}
		c.telemetry = observer
		return nil
	})
}

// WithoutTelemetry makes no spans or metrics. The HTTP spans that Google's
// authenticated transport makes have their own switch, option.WithTelemetryDisabled.
func WithoutTelemetry() Option {
	return optionFunc(func(c *config) error {
		c.telemetry = nil
		return nil
	})
}
