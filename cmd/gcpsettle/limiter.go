package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"regexp"
	"slices"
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

// openStore connects to Redis. One that is down is done without until it is back, but one
// that refuses is a mistake that the user wants to hear of. The source is where the address came from.
func openStore(ctx context.Context, source, address string, stderr *notice.Printer) (*redis.Client, error) {
	options, err := redis.ParseURL(valkeyScheme.ReplaceAllString(strings.TrimSpace(address), "redis$1"))
	// The error may hold the password, and a bare # would make its start pass for the address.
	if err != nil || strings.Contains(address, "#") {
		return nil, errors.New(source + " takes a URL such as redis://HOST:PORT, valkey://HOST:PORT or rediss://USER:PASSWORD@HOST:PORT/DB, with the password percent-encoded")
	}
	redis.SetLogger(quietRedis{})
	options.ContextTimeoutEnabled = true
	options.DisableIdentity = true // The limiter needs no CLIENT SETINFO.
	client := redis.NewClient(options)
	ctx, cancel := context.WithTimeout(ctx, storeCheckTimeout)
	defer cancel()
	// The limiter needs scripts and writes, which a PING would not show to be allowed.
	const check = `redis.call("PEXPIRE", KEYS[1], 1) return 1`
	err = client.Eval(ctx, check, []string{"gcpsettle:check"}).Err()
	if isOutage(err) {
		stderr.Print(fmt.Sprintf("the store at %s is unreachable (%v); quotas are shared once it is back", options.Addr, err))
	} else if err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("the store at %s is unusable: %w; fix %s or leave it out", options.Addr, err, source)
	}
	return client, nil
}

// passingReplies start the errors of a server that is starting, full or failing over.
var passingReplies = []string{"LOADING", "BUSY", "TRYAGAIN", "MASTERDOWN", "CLUSTERDOWN", "READONLY", "NOREPLICAS", "OOM", "MISCONF", "max number of clients"}

// isOutage tells a store that may come back from a wrong password, database, certificate or protocol.
// A name that does not resolve may be that of a service which has no pod just now.
func isOutage(err error) bool {
	var network *net.OpError
	return errors.As(err, &network) && network.Op != "remote error" || // which is a TLS alert
		errors.Is(err, io.EOF) || errors.Is(err, context.DeadlineExceeded) ||
		slices.ContainsFunc(passingReplies, func(start string) bool { return redis.HasErrorPrefix(err, start) })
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
