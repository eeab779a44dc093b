package notice

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// longBackoff is a pause that comes only after several attempts have failed.
const longBackoff = 2 * time.Second

// Resends returns a logger for package transport, which says why a call keeps
// being resent. It does so once for each service and cause.
func (p *Printer) Resends() *slog.Logger { return slog.New(resends{p}) }

type resends struct{ printer *Printer }

func (resends) Enabled(_ context.Context, level slog.Level) bool { return level == slog.LevelInfo }
func (r resends) WithAttrs([]slog.Attr) slog.Handler             { return r }
func (r resends) WithGroup(string) slog.Handler                  { return r }

func (r resends) Handle(_ context.Context, record slog.Record) error {
	var service, cause, answer string
	var status int64
	var delay time.Duration
	for attr := range record.Attrs {
		switch value := attr.Value.Any(); attr.Key {
		case "service":
			service, _ = value.(string)
		case "cause":
			cause, _ = value.(string)
		case "answer":
			answer, _ = value.(string)
		case "status":
			status, _ = value.(int64)
		case "delay":
			delay, _ = value.(time.Duration)
		}
	}
	// A call that waits in a queue has no pause of its own, and gets the queue's line.
	if delay < longBackoff {
		return nil
	}
	if status != 0 {
		answer = fmt.Sprintf("HTTP %d %s", status, answer)
	}
	r.printer.once(service+" "+cause, "still resending a call to "+service+": "+answer)
	return nil
}
