package transport

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/observe"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// maxLoggedWarnings bounds the lines for one operation. A bulk operation can have thousands.
const maxLoggedWarnings = 10

type logObserver struct{ logger *slog.Logger }

func (o logObserver) Begin(ctx context.Context, call observe.Call) (context.Context, observe.Record) {
	return ctx, &logRecord{logger: o.logger, ctx: ctx, call: call}
}

type logRecord struct {
	logger  *slog.Logger
	ctx     context.Context
	call    observe.Call
	unready bool // the wait for the target has been logged
}

// log adds what names the call, and leaves out attributes that are empty.
func (r *logRecord) log(level slog.Level, message string, attrs ...slog.Attr) {
	if !r.logger.Enabled(r.ctx, level) {
		return
	}
	method := cmp.Or(r.call.Name, r.call.Method)
	attrs = append(attrs, slog.String("service", r.call.Service), slog.String("method", method),
		slog.String("project", r.call.Project), slog.String("location", r.call.Location))
	r.logger.LogAttrs(r.ctx, level, message, slices.DeleteFunc(attrs, func(a slog.Attr) bool {
		return a.Value.Kind() == slog.KindString && a.Value.String() == "" ||
			a.Value.Kind() == slog.KindTime && a.Value.Time().IsZero()
	})...)
}

func (r *logRecord) logOperation(level slog.Level, message string, op *opwatch.Operation, attrs ...slog.Attr) {
	r.log(level, message, append([]slog.Attr{slog.String("operation", op.Name), slog.String("target", op.Target)}, attrs...)...)
}

func (r *logRecord) Queued(bucket ratelimit.State, deadline time.Time) {
	if bucket.Line != "" {
		r.log(slog.LevelInfo, "waiting in line", slog.String("bucket", bucket.Key.String()), slog.String("line", bucket.Line),
			slog.Int("queued", bucket.Queued), slog.Time("deadline", deadline))
		return
	}
	r.log(slog.LevelInfo, "waiting for quota", slog.String("bucket", bucket.Key.String()), slog.String("quota", bucket.Quota),
		slog.Int("queued", bucket.Queued), slog.Time("until", bucket.OpensAt), slog.Time("deadline", deadline))
}

func (r *logRecord) Dequeued(ratelimit.Key, time.Duration) {}

func (r *logRecord) Resend(e observe.Resend) {
	r.log(slog.LevelInfo, "waiting to resend", slog.String("cause", e.Cause), slog.Int("status", e.Status),
		slog.String("answer", e.Message), slog.String("change", e.Change),
		slog.Bool("poll", e.Poll), slog.Duration("delay", e.Delay), slog.Time("until", e.Until))
}

func (r *logRecord) Started(op opwatch.Operation, until time.Time) {
	if !op.Done && !until.IsZero() {
		r.logOperation(slog.LevelInfo, "waiting for operation", &op, slog.String("type", op.Type), slog.Time("until", until))
	}
}

func (r *logRecord) Polled() {}

func (r *logRecord) Progress(op opwatch.Operation) {
	if !op.ReadyBy.IsZero() && !r.unready {
		r.unready = true
		r.logOperation(slog.LevelInfo, "waiting for target to be ready", &op,
			slog.String("state", op.TargetState), slog.Time("until", op.ReadyBy))
		return
	}
	r.logOperation(slog.LevelDebug, "operation progress", &op, slog.String("status", op.Status),
		slog.Int("progress", op.Progress), slog.String("detail", op.Detail), slog.String("state", op.TargetState))
}

func (r *logRecord) End(result observe.Result) {
	level := slog.LevelWarn
	if result.Message == "" || result.Outcome == observe.Canceled && result.Operation == nil {
		level = slog.LevelInfo
	}
	attrs := []slog.Attr{
		slog.String("outcome", string(result.Outcome)), slog.String("reason", result.Message),
		slog.Duration("took", time.Since(r.call.Start)), slog.Int("polls", result.Polls), slog.Int("resends", result.Resends),
	}
	if result.Joined {
		attrs = append(attrs, slog.Bool("joined", true))
	}
	op := result.Operation
	if op == nil {
		// An answer that came at once is the caller's to log.
		if result.Resends > 0 || result.Queued > 0 || result.Outcome == observe.NotSent {
			r.log(level, "call ended", attrs...)
		}
		return
	}
	for _, w := range op.Warnings[:min(len(op.Warnings), maxLoggedWarnings)] {
		r.logOperation(slog.LevelWarn, "operation warning", op, slog.String("code", w.Code), slog.String("warning", w.Message))
	}
	// Google's clients discard the error of a canceled call, and the token with it.
	if !op.Done && result.Message != "" {
		attrs = append(attrs, slog.String("resume", op.Token()))
	}
	r.logOperation(level, "call ended", op, attrs...)
}
