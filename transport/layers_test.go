package transport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/transport"
)

// dropAt is drop for a request that a layer below has sent to another host.
func dropAt(req *http.Request, host, how string) error {
	moved := req.Clone(req.Context())
	moved.URL.Host = host
	return drop(moved, how, "")
}

func TestALayerBelowCannotMakeAWrittenChangeLookUnsent(t *testing.T) {
	for name, c := range map[string]struct {
		fail   func(*http.Request) error
		unsent bool
	}{
		"the user's own layer, named as an auth library is": {func(req *http.Request) error { return fmt.Errorf("auth: %w", drop(req, "reset", "")) }, false},
		"the same with no httptrace":                        {func(*http.Request) error { return fmt.Errorf("credentials: round trip: %w", reset.err) }, false},
		"a gateway, and then a failed dial to it": {func(req *http.Request) error {
			_ = dropAt(req, "gateway.example", "reset")
			return dropAt(req, "gateway.example", "dial")
		}, false},
		"a failed dial to a gateway": {func(req *http.Request) error { return dropAt(req, "gateway.example", "dial") }, true},
		"a token, and then a failed dial": {func(req *http.Request) error {
			_ = dropAt(req, "oauth2.googleapis.com", "reset")
			return drop(req, "dial", "")
		}, true},
		"a token, and then a reset in the handshake": {func(req *http.Request) error {
			_ = dropAt(req, "oauth2.googleapis.com", "reset")
			return drop(req, "tls-reset", "")
		}, true},
		"a busy metadata server under impersonation": {func(*http.Request) error {
			return errors.New("impersonate: unable to generate access token: Post \"https://iamcredentials.googleapis.com/v1/a\": compute: Received 503 `busy`")
		}, true},
		"a token's failure behind the user's own layer": {func(*http.Request) error {
			return errors.New("auth: oauth2: cannot fetch token: 503 Service Unavailable")
		}, true},
		"the metadata server's, behind it": {func(*http.Request) error { return errors.New("auth: compute: Received 503 `busy`") }, true},
		"a proxy that cannot reach Google": {func(req *http.Request) error {
			_ = dropAt(req, "proxy.example", "dial")
			return errors.New("Bad Gateway")
		}, true},
		"a proxy that forbids it": {func(req *http.Request) error {
			_ = dropAt(req, "proxy.example", "dial")
			return errors.New("Forbidden")
		}, false},
	} {
		virtual(t, name, func(t *testing.T) {
			got := post(t.Context(), transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) { return nil, c.fail(req) })), sqlURL, "{}")
			if errors.As(got.err, new(*transport.NotSentError)) != c.unsent || got.took != time.Duration(count(c.unsent))*2*time.Minute {
				t.Errorf("after %v: %v", got.took, got.err)
			}
		})
	}
}

func TestAReadIsResentAfterANetworkErrorThatItsBaseFlattened(t *testing.T) {
	for _, text := range []string{
		"dial tcp 192.0.2.1:443: connect: connection refused",
		"read tcp 192.0.2.2:1->192.0.2.1:443: read: connection timed out",
		"dial tcp: lookup compute.googleapis.com on 192.0.2.3:53: server misbehaving",
		"net/http: TLS handshake timeout",
		"http2: client connection lost",
		"stream error: stream ID 3; INTERNAL_ERROR; received from peer",
		"EOF",
	} {
		virtual(t, text, func(t *testing.T) {
			wantStatus(t, get(t.Context(), transport.New(play(reply{err: errors.New("tracing: " + text)}, ok(`{}`))), diskURL), http.StatusOK)
		})
	}
}

func TestAConflictDoesNotWaitForTheRestOfAnUpload(t *testing.T) {
	virtual(t, "whose writer has stalled", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		body, writer := io.Pipe()
		defer time.AfterFunc(time.Hour, func() { _ = writer.Close() }).Stop()
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://storage.googleapis.com/upload/storage/v1/b/b/o?uploadType=multipart", body)
		must(t, err)
		got := do(transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			_ = req.Body.Close()
			return apiError(409, "conflict", "Please try again.").to(req)
		})), req)
		wantStatus(t, got, http.StatusConflict)
		wantBetween(t, got.took, 0, time.Minute)
	})
}

func TestAnEmptySuccessIsHandedOnAtOnceIfNothingWaitsForIt(t *testing.T) {
	for name, mode := range map[string]transport.Option{"NoWait": transport.NoWait(), "ResendOnly": transport.ResendOnly()} {
		virtual(t, name, func(t *testing.T) {
			base := play(ok(""))
			if got := post(t.Context(), transport.New(base, mode), disksURL, diskBody); got.status != http.StatusOK || len(base.sent) != 1 {
				t.Errorf("after %v and %d sends: %d %s", got.took, len(base.sent), got.status, got.text())
			}
		})
	}
}

func TestAResendsLogHoldsNothingThatATokenRequestCarried(t *testing.T) {
	for text, kept := range map[string]string{
		`credentials: invalid response when retrieving subject token: Get "https://issuer.example/s?sig=hidden": dial tcp 192.0.2.1:443: i/o timeout`: "i/o timeout",
		"oauth2: cannot fetch token: 502 Bad Gateway\nResponse: could not forward refresh_token=hidden":                                               "502",
		"oauth2/google: status code 503: could not forward subject_token=hidden":                                                                      "503",
	} {
		virtual(t, kept, func(t *testing.T) {
			var log bytes.Buffer
			rt := transport.New(play(reply{err: errors.New(text)}, ok(`{}`)), transport.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
			wantStatus(t, post(t.Context(), rt, sqlURL, "{}"), http.StatusOK)
			if wantText(t, log.String(), kept); strings.Contains(log.String(), "hidden") {
				t.Errorf("the log is %s", &log)
			}
		})
		for name, base := range map[string]*script{"a call": play(reply{err: errors.New(text)}), "a poll": play(ok(computeOp("RUNNING", "")), reply{err: errors.New(text)})} {
			virtual(t, kept+" when "+name+" gives up", func(t *testing.T) {
				var log bytes.Buffer
				post(t.Context(), transport.New(base, transport.WaitLimit(time.Hour), transport.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))), disksURL, diskBody)
				if wantText(t, log.String(), kept, "call ended"); strings.Contains(log.String(), "hidden") {
					t.Errorf("the log ends with %s", log.String()[log.Len()-600:])
				}
			})
		}
	}
}
