package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/ratelimit/redisstore"
)

const storeCheckTimeout = 5 * time.Second

// newLimiter returns a run's limiter, which shares through store unless that is nil.
func newLimiter(perSecond rateFlag, store *redis.Client, stderr *notice.Printer) (*ratelimit.Limiter, error) {
	opts := []ratelimit.Option{ratelimit.WithLogger(slog.New(warnings{stderr}))}
	if perSecond > 0 {
		opts = append(opts, ratelimit.WithRate(ratelimit.Key{}, rate.Limit(perSecond), 1))
	}
	if store != nil {
		opts = append(opts, redisstore.Share(store))
	}
	limiter := ratelimit.New(opts...)
	return limiter, limiter.Err()
}

// valkeyScheme is Valkey's spelling of redis:// and rediss://.
var valkeyScheme = regexp.MustCompile(`(?i)^valkey(s?://)`)

// openStore connects to Redis. A store that fails later is done without, but one
// that never worked is a mistake that the user wants to hear of.
func openStore(ctx context.Context, address string) (*redis.Client, error) {
	options, err := redis.ParseURL(valkeyScheme.ReplaceAllString(strings.TrimSpace(address), "redis$1"))
	// The error may hold the password, and a bare # would make its start pass for the address.
	if err != nil || strings.Contains(address, "#") {
		return nil, errors.New("--redis takes a URL such as redis://HOST:PORT, valkey://HOST:PORT or rediss://USER:PASSWORD@HOST:PORT/DB, with the password percent-encoded")
	}
	redis.SetLogger(quietRedis{})
	options.ContextTimeoutEnabled = true
	options.DisableIdentity = true // The limiter needs no CLIENT SETINFO.
	client := redis.NewClient(options)
	ctx, cancel := context.WithTimeout(ctx, storeCheckTimeout)
	defer cancel()
	// The limiter needs scripts and writes, which a PING would not show to be allowed.
	const check = `redis.call("PEXPIRE", KEYS[1], 1) return 1`
	if err := client.Eval(ctx, check, []string{"gcpsettle:check"}).Err(); err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("the store at %s is unusable: %w; fix --redis or leave it out", options.Addr, err)
	}
	return client, nil
}

// quietRedis drops the client's own log, which it writes to stderr by default.
type quietRedis struct{}

func (quietRedis) Printf(context.Context, string, ...any) {}

// warnings prints the limiter's warnings, each once.
type warnings struct{ stderr *notice.Printer }

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w warnings) WithAttrs([]slog.Attr) slog.Handler             { return w }
func (w warnings) WithGroup(string) slog.Handler                  { return w }

func (w warnings) Handle(_ context.Context, record slog.Record) error {
	w.stderr.Warn(record.Message)
	return nil
}
