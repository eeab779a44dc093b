package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gcpsettle/gcpsettle/internal/quotastore"
)

// format is part of every key. It changes only if older versions of this
// package could misread the values.
const format = "v1"

//go:embed exchange.lua
var exchangeSource string

// The shape of the script's reply.
const (
	headerFields = 3
	recordFields = 6
)

type store struct {
	client redis.Scripter
	prefix string
	script *redis.Script
}

func newStore(client redis.Scripter, prefix string) *store {
	return &store{client: client, prefix: prefix, script: redis.NewScript(exchangeSource)}
}

// Exchange implements [quotastore.Store].
func (s *store) Exchange(ctx context.Context, req quotastore.Request) (quotastore.Reply, error) {
	// The braces keep a bucket's keys in one slot of a cluster.
	stem := s.prefix + format + ":{" + req.Bucket + "}:"
	args := []any{
		req.Peer, quotastore.PeerTTL.Microseconds(), quotastore.RecordTTL.Microseconds(),
		req.Tokens, float64(max(req.Interval, 1)) / float64(time.Microsecond), req.Burst, quotastore.TokenHorizon.Microseconds(),
	}
	for _, u := range req.Updates {
		args = append(args, u.Gate, u.State, u.Rev, u.NewRev, u.Epoch, u.Count)
	}
	fields, err := s.script.Run(ctx, s.client, []string{stem + "gates", stem + "peers", stem + "rate"}, args...).StringSlice()
	if err != nil {
		return quotastore.Reply{}, fmt.Errorf("redisstore: %w", err)
	}
	return parseReply(fields)
}

func parseReply(fields []string) (quotastore.Reply, error) {
	if len(fields)%recordFields != headerFields {
		return quotastore.Reply{}, fmt.Errorf("redisstore: malformed reply of %d fields", len(fields))
	}
	var errs []error
	number := func(s string) int64 {
		n, err := strconv.ParseInt(s, 10, 64)
		errs = append(errs, err)
		return n
	}
	micros := func(s string) time.Duration { return time.Duration(number(s)) * time.Microsecond }

	reply := quotastore.Reply{Peers: int(number(fields[0])), Tokens: int(number(fields[1])), FirstToken: micros(fields[2])}
	for f := range slices.Chunk(fields[headerFields:], recordFields) {
		reply.Records = append(reply.Records, quotastore.Record{
			Gate: f[0], State: f[1], Rev: f[2], Epoch: number(f[3]), Count: int(number(f[4])), Age: micros(f[5]),
		})
	}
	if err := errors.Join(errs...); err != nil {
		return quotastore.Reply{}, fmt.Errorf("redisstore: malformed reply: %w", err)
	}
	return reply, nil
}
