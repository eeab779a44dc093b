package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gcpsettle/gcpsettle/internal/quotastore"
	"github.com/gcpsettle/gcpsettle/internal/redistest"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

var reads = ratelimit.Key{Service: "compute", Project: "p", Region: "us-central1", Class: ratelimit.Read}

// patient keeps a loaded machine from passing for a failed store.
var patient = WithTimeout(patience)

// patience is also the clients' timeout, after which they would send a script again.
const patience = time.Minute

func connect(t *testing.T, addr string) *redis.Client {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: addr, DialTimeout: patience, ReadTimeout: patience})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func exchange(t *testing.T, s *store, req quotastore.Request) quotastore.Reply {
	t.Helper()
	req.Bucket = "b"
	reply, err := s.Exchange(t.Context(), req)
	if err != nil {
		t.Error(err)
	}
	return reply
}

func must(t *testing.T, cmd redis.Cmder) {
	t.Helper()
	if err := cmd.Err(); err != nil {
		t.Fatal(err)
	}
}

func TestARecordIsReplacedOnlyFromItsRevision(t *testing.T) {
	s := newStore(connect(t, redistest.Start(t).Addr), "")
	for _, step := range []struct {
		name   string
		update quotastore.Update
		want   string
	}{
		{"a count needs a record", quotastore.Update{Count: 9}, ""},
		{"a missing record is made", quotastore.Update{State: "a b", Rev: "gone", NewRev: "1", Count: 5}, "a b/1/0/5"},
		{"a loser still counts", quotastore.Update{State: "c", Rev: "0", NewRev: "2", Count: 2}, "a b/1/0/7"},
		{"a winner keeps the count", quotastore.Update{State: "d", Rev: "1", NewRev: "3", Count: -1}, "d/3/0/6"},
		{"a new epoch zeroes it", quotastore.Update{State: "e", Rev: "3", NewRev: "4", Epoch: 1, Count: 1}, "e/4/1/1"},
		{"an old epoch does not count", quotastore.Update{Count: 50}, "e/4/1/1"},
	} {
		got := ""
		for _, r := range exchange(t, s, quotastore.Request{Updates: []quotastore.Update{step.update}}).Records {
			got += fmt.Sprintf("%s/%s/%d/%d", r.State, r.Rev, r.Epoch, r.Count)
		}
		if got != step.want {
			t.Errorf("%s: got %q, want %q", step.name, got, step.want)
		}
	}
}

func TestOneOfManyRacersWins(t *testing.T) {
	s := newStore(connect(t, redistest.Start(t).Addr), "")
	var winners atomic.Int64
	var wg sync.WaitGroup
	for i := range 32 {
		wg.Go(func() {
			u := quotastore.Update{State: "s", NewRev: strconv.Itoa(i), Count: 1}
			records := exchange(t, s, quotastore.Request{Updates: []quotastore.Update{u}}).Records
			if len(records) == 1 && records[0].Rev == u.NewRev {
				winners.Add(1)
			}
		})
	}
	wg.Wait()
	if records := exchange(t, s, quotastore.Request{}).Records; winners.Load() != 1 || records[0].Count != 32 {
		t.Errorf("%d won, leaving %+v", winners.Load(), records)
	}
}

func TestTokensAreABurstAndThenOneAtATime(t *testing.T) {
	s := newStore(connect(t, redistest.Start(t).Addr), "")
	for i, want := range []struct{ asked, tokens, firstInHours int }{{2, 2, -2}, {9, 1, 0}, {9, 1, 1}, {9, 1, 2}} {
		got := exchange(t, s, quotastore.Request{Tokens: want.asked, Interval: time.Hour, Burst: 3})
		if got.Tokens != want.tokens || got.FirstToken.Round(time.Hour) != time.Duration(want.firstInHours)*time.Hour {
			t.Errorf("exchange %d: got %+v, want %+v", i, got, want)
		}
	}
}

// These keys and values are what version 1 writes, with %d for the server's
// time. They must never be edited: fleets run old and new versions side by side.
const (
	gatesKeyV1 = "gcpsettle:v1:{compute/example.com:p/us-central1/read}:gates"
	peersKeyV1 = "gcpsettle:v1:{compute/example.com:p/us-central1/read}:peers"
	rateKeyV1  = "gcpsettle:v1:{compute/example.com:p/us-central1/read}:rate"
	methodV1   = "GET projects/*/zones/*/disks"
	recordV1   = `%d 3 880 RJUYV6O3SWQB {"v":1,"quota":"ListRequests","limit":1500,"size":900,"stated":3600000000,"period":3600000000,` +
		`"refillAfter":-1200300000,"refillBy":-1200000000,"seen":true,"sure":true,"openedAt":-1200000000,"probed":true,"closed":true,` +
		`"closedAt":-80000,"refusedAt":-80000,"lastWait":2400000000,"probeAt":2327700000}`
)

type method string

func (m method) String() string { return string(m) }

var fixtureKey = ratelimit.Key{Service: "compute", Project: "example.com:p", Region: "us-central1", Class: ratelimit.Read}

// opensIn returns how far off a request's turn is, when that is over a minute.
func opensIn(t *testing.T, l *ratelimit.Limiter, r ratelimit.Request) time.Duration {
	t.Helper()
	r.Deadline = time.Now().Add(time.Minute)
	_, err := l.Acquire(t.Context(), r)
	var wait *ratelimit.WaitError
	ok := errors.As(err, &wait)
	if !ok {
		t.Fatalf("got %v, want a WaitError", err)
	}
	return time.Until(wait.OpensAt).Round(time.Minute)
}

func TestKeysOfVersion1AreRead(t *testing.T) {
	client := connect(t, redistest.Start(t).Addr)
	now := client.Time(t.Context()).Val()

	must(t, client.HSet(t.Context(), gatesKeyV1, methodV1, fmt.Sprintf(recordV1, now.UnixMicro()), "damaged", "junk"))
	l := ratelimit.New(Share(client, patient))
	// A predicted refill holds a call, but is no reason to fail it early.
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(2*time.Second, cancel).Stop()
	if _, err := l.Acquire(ctx, ratelimit.Request{Key: fixtureKey, Method: method(methodV1)}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the call held until it is cancelled", err)
	}
	if s := l.Buckets(); len(s) != 2 || s[1].Method != methodV1 || s[1].Quota != "ListRequests" || s[1].Size != 880 || s[1].Window != time.Hour ||
		!s[1].Closed || time.Until(s[1].OpensAt).Round(time.Minute) != 40*time.Minute {
		t.Errorf("the states are %+v", s)
	}

	must(t, client.Set(t.Context(), rateKeyV1, now.Add(20*time.Minute).UnixMicro(), 0))
	l = ratelimit.New(Share(client, patient), ratelimit.WithRate(fixtureKey, 1, 1))
	if d := opensIn(t, l, ratelimit.Request{Key: fixtureKey}); d != 20*time.Minute {
		t.Errorf("the next token is due in %v, want 20m", d)
	}

	must(t, client.Del(t.Context(), peersKeyV1))
	must(t, client.ZAdd(t.Context(), peersKeyV1,
		redis.Z{Member: "ACTIVE", Score: float64(now.Add(time.Hour).UnixMicro())},
		redis.Z{Member: "GONE", Score: float64(now.Add(-time.Minute).UnixMicro())}))
	reply, err := newStore(client, "gcpsettle:").Exchange(t.Context(), quotastore.Request{Bucket: "compute/example.com:p/us-central1/read"})
	if err != nil || reply.Peers != 2 {
		t.Errorf("got %d peers (%v), want the active one and the asker", reply.Peers, err)
	}
}

// closeBucket has a request refused, with a hint that holds the bucket.
func closeBucket(t *testing.T, l *ratelimit.Limiter, key ratelimit.Key) {
	t.Helper()
	ticket, err := l.Acquire(t.Context(), ratelimit.Request{Key: key})
	if err != nil {
		t.Fatal(err)
	}
	ticket.Refused(ratelimit.Refusal{Shared: true, RetryAfter: 2 * time.Minute})
}

func TestEveryKeyIsVersionedAndExpires(t *testing.T) {
	client := connect(t, redistest.Start(t).Addr)
	closeBucket(t, ratelimit.New(Share(client, patient), ratelimit.WithRate(fixtureKey, 0.01, 1)), fixtureKey)
	keys := client.Keys(t.Context(), "*").Val()
	// The peers key is too short-lived to insist on.
	if !slices.Contains(keys, gatesKeyV1) || !slices.Contains(keys, rateKeyV1) {
		t.Errorf("the keys are %q", keys)
	}
	for _, key := range keys {
		const noExpiry = -1
		if ttl := client.PTTL(t.Context(), key).Val(); ttl == noExpiry || ttl > quotastore.RecordTTL {
			t.Errorf("%s lasts for %v", key, ttl)
		}
	}
	if value := client.HGet(t.Context(), gatesKeyV1, "").Val(); !strings.Contains(value, ` {"v":1,`) {
		t.Errorf("the record is %q", value)
	}
}

func TestAnotherPrefixSharesNothing(t *testing.T) {
	client := connect(t, redistest.Start(t).Addr)
	closeBucket(t, ratelimit.New(Share(client, patient, WithPrefix("a:"))), reads)
	if d := opensIn(t, ratelimit.New(Share(client, patient, WithPrefix("a:"))), ratelimit.Request{Key: reads}); d != 2*time.Minute {
		t.Errorf("under the same prefix the bucket opens in %v, want 2m", d)
	}
	r := ratelimit.Request{Key: reads, Deadline: time.Now().Add(time.Minute)}
	if _, err := ratelimit.New(Share(client, patient, WithPrefix("b:"))).Acquire(t.Context(), r); err != nil {
		t.Errorf("under another prefix: %v", err)
	}
}

func TestBadArgumentsAreTheLimitersError(t *testing.T) {
	client := &redis.Client{}
	for want, opt := range map[string]ratelimit.Option{
		"the client is nil": Share(nil),
		"client is nil":     Share((*redis.Client)(nil)),
		"option is nil":     Share(client, nil),
		"timeout":           Share(client, WithTimeout(0)),
		"brace":             Share(client, WithPrefix("{}")),
	} {
		if err := ratelimit.New(opt).Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAMalformedReplyIsAnError(t *testing.T) {
	for _, fields := range [][]string{nil, {"1", "0", "0", "gate"}, {"1", "0", "soon"}} {
		if reply, err := parseReply(fields); err == nil {
			t.Errorf("%q was read as %+v", fields, reply)
		}
	}
}
