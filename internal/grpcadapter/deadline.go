package grpcadapter

import (
	"context"
	"time"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

// longestUsualDefault covers the default deadlines of all but a few dozen methods
// that start an operation. Most have a minute or less.
const longestUsualDefault = 10 * time.Minute

// longerDefaults are those others, by service.
var longerDefaults = map[string][]time.Duration{
	"dataproc":     {900 * time.Second},
	"file":         {14400 * time.Second, 60000 * time.Second},
	"ids":          {3600 * time.Second},
	"memcache":     {1200 * time.Second},
	"spanner":      {3600 * time.Second},
	"speech":       {5000 * time.Second},
	"texttospeech": {5000 * time.Second},
	"vmmigration":  {900 * time.Second},
}

// timeLeft returns 0 for a context that has no deadline.
func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return 0
}

// DefaultDeadline returns the deadline that a generated client may have given the
// call. Descriptors do not hold the defaults, so any that could be one counts.
func (c *call) DefaultDeadline(*opwatch.Operation) time.Duration {
	if !c.ByGeneratedClient() {
		return 0
	}
	if c.given <= longestUsualDefault {
		return c.given
	}
	for _, d := range longerDefaults[c.Service] {
		if c.given <= d {
			return d
		}
	}
	return 0
}
