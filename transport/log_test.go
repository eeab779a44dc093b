package transport_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

func logged(base http.RoundTripper) (http.RoundTripper, *strings.Builder) {
	var log strings.Builder
	return transport.New(base, transport.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))), &log
}

func wantLine(t *testing.T, log *strings.Builder, message string, parts ...string) {
	t.Helper()
	for line := range strings.Lines(log.String()) {
		if strings.Contains(line, `msg="`+message+`"`) {
			wantText(t, line, parts...)
			return
		}
	}
	t.Errorf("%q is not in:\n%s", message, log)
}

func TestLogs(t *testing.T) {
	virtual(t, "each wait says what it waits for and until when", func(t *testing.T) {
		fake := fakeWith(t, gcptest.Outcome{Unready: time.Minute, State: "RUNNING_WITH_ERROR"})
		fake.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
		rt, log := logged(fake)
		time.Sleep(15 * time.Second)
		post(t.Context(), rt, poolsURL, poolBody)
		wantLine(t, log, "waiting to resend", "cause=rate", "until=2000-01-01T00:05:15")
		wantLine(t, log, "waiting for quota", "bucket=container/p/us-central1/write", "until=2000-01-01T00:0")
		wantLine(t, log, "waiting for operation", "nodePools/n", "until=2000-01-01T04:0")
		wantLine(t, log, "waiting for target to be ready", "state=PROVISIONING", "until=2000-01-01T00:3")
		wantLine(t, log, "operation warning", "level=WARN", "code=RUNNING_WITH_ERROR")
		wantLine(t, log, "call ended", "level=INFO", "outcome=succeeded", "resends=1")
	})
	virtual(t, "a canceled wait leaves its token", func(t *testing.T) {
		rt, log := logged(fakeWith(t, gcptest.Outcome{Duration: time.Hour}))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		post(ctx, rt, disksURL, diskBody)
		wantLine(t, log, "call ended", "level=WARN", "outcome=canceled", "resume=gcpsettle1.")
	})
	virtual(t, "a key that is echoed as a name or a code is masked", func(t *testing.T) {
		rt, log := logged(play(
			reply{status: 429, body: `{"error":{"details":[{"metadata":{"quota_limit":"PerMinute-SECRET-KEY"}}]}}`},
			ok(computeOp("DONE", `,"error":{"errors":[{"code":"SECRET-KEY"}]}`))))
		time.Sleep(15 * time.Second)
		post(t.Context(), rt, disksURL+"?key=SECRET-KEY", diskBody)
		wantLine(t, log, "waiting for quota", "quota=PerMinute-REDACTED")
		wantLine(t, log, "call ended", "failed: REDACTED")
	})
	virtual(t, "a call that does not wait says nothing", func(t *testing.T) {
		rt, log := logged(new(gcptest.Server))
		get(t.Context(), rt, diskURL)
		do(rt, request(t.Context(), http.MethodDelete, diskURL, ""))
		if log.Len() > 0 {
			t.Errorf("logged %s", log)
		}
	})
}
