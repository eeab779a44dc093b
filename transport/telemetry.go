package transport

import "github.com/gcpsettle/gcpsettle/internal/observe"

// defaultTelemetry returns the observer of a transport that is given none.
func defaultTelemetry() observe.Observer { return nil }
