package notice

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

const (
	queueCheck  = 250 * time.Millisecond
	queueRepeat = time.Minute
)

// WatchQueues prints a line for a bucket in which calls wait, at most once a
// minute, until ctx ends. The rate is the fixed one, or zero.
func (p *Printer) WatchQueues(ctx context.Context, buckets func() []ratelimit.State, perSecond float64) {
	type gate struct {
		key    ratelimit.Key
		method string
	}
	told := map[gate]time.Time{}
	ticker := time.NewTicker(queueCheck)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, b := range buckets() {
			g := gate{b.Key, b.Method}
			if line := queueLine(b, perSecond); line != "" && time.Since(told[g]) >= queueRepeat {
				told[g] = time.Now()
				p.Print(line)
			}
		}
	}
}

// queueLine describes a bucket's queue, unless it is too short to notice.
func queueLine(b ratelimit.State, perSecond float64) string {
	waiting := report.Count(b.Queued, "call") + " waiting for "
	name := strings.TrimSpace(b.Key.String() + " " + b.Method)
	switch {
	case b.Queued == 0:
	case b.Closed:
		if b.Quota != "" {
			name += " (" + b.Quota + ")"
		}
		return fmt.Sprintf("%sthe quota %s, expected back within %v", waiting, name, max(time.Until(b.OpensAt).Round(time.Second), time.Second))
	case perSecond > 0 && float64(b.Queued) >= perSecond:
		return fmt.Sprintf("%s--rate in %s, for about %.0fs", waiting, name, float64(b.Queued)/perSecond)
	}
	return ""
}
