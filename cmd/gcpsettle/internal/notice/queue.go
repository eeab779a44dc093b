package notice

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

const queueRepeat = time.Minute

// Queues returns a function for transport.OnQueue, which prints a line for a
// bucket in which calls wait, at most once a minute. The rate is the fixed one, or zero.
func (p *Printer) Queues(perSecond float64) func(ratelimit.State) {
	type gate struct {
		key          ratelimit.Key
		method, line string
	}
	var printed sync.Map // the gates that have had a line in the last minute
	return func(bucket ratelimit.State) {
		g, line := gate{bucket.Key, bucket.Method, bucket.Line}, queueLine(bucket, perSecond)
		if line == "" {
			return
		}
		if _, recent := printed.LoadOrStore(g, true); !recent {
			time.AfterFunc(queueRepeat, func() { printed.Delete(g) })
			p.Print(line)
		}
	}
}

// queueLine describes a bucket's queue, unless it is too short to notice.
func queueLine(b ratelimit.State, perSecond float64) string {
	waiting := report.Count(b.Queued, "call") + " waiting for "
	name := strings.TrimSpace(b.Key.String() + " " + b.Method)
	switch {
	case b.Queued == 0:
	case b.Line != "":
		return fmt.Sprintf("%sother operations to end in %s %s", waiting, name, b.Line)
	case b.Closed:
		if b.Quota != "" {
			name += " (" + b.Quota + ")"
		}
		return fmt.Sprintf("%sthe quota %s, to be tried again within %v", waiting, name, max(time.Until(b.OpensAt).Round(time.Second), time.Second))
	case perSecond > 0 && float64(b.Queued) >= perSecond:
		return fmt.Sprintf("%s--rate in %s, for about %.0fs", waiting, name, float64(b.Queued)/perSecond)
	}
	return ""
}
