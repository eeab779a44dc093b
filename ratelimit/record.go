package ratelimit

import (
	"encoding/json"
	"net/url"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/quotastore"
)

// recordVersion is the format of a record. Later versions may add fields under
// the same number, but must go on reading this one.
const recordVersion = 1

// A record is a gate's knowledge as a store holds it. All lengths of time are
// in microseconds. Moments count from the writing of the record, which the store
// stamps with its own clock, so the clocks of the processes need not agree.
type record struct {
	Version int    `json:"v"`
	Quota   string `json:"quota,omitempty"`
	Limit   int    `json:"limit,omitempty"`
	Size    int    `json:"size,omitempty"`
	Spread  int    `json:"spread,omitempty"`

	Stated      int64 `json:"stated,omitempty"`
	Period      int64 `json:"period"`
	RefillAfter int64 `json:"refillAfter"`
	RefillBy    int64 `json:"refillBy"`
	Seen        bool  `json:"seen,omitempty"`
	Sure        bool  `json:"sure,omitempty"`

	OpenedAt  *int64 `json:"openedAt,omitempty"`
	Probed    bool   `json:"probed,omitempty"`
	Closed    bool   `json:"closed,omitempty"`
	ClosedAt  int64  `json:"closedAt"`
	RefusedAt int64  `json:"refusedAt"`
	LastWait  int64  `json:"lastWait,omitempty"`
	HintedAt  *int64 `json:"hintedAt,omitempty"`
	ProbeAt   int64  `json:"probeAt"`
	Probing   bool   `json:"probing,omitempty"`
}

// storeName returns the name under which a store keeps a bucket.
func storeName(k Key) string {
	return strings.Join([]string{url.PathEscape(k.Service), url.PathEscape(k.Project), url.PathEscape(k.Region), k.Class.String()}, "/")
}

func (k *quotaState) encode(now time.Time) string {
	at := func(t time.Time) int64 { return t.Sub(now).Microseconds() }
	optional := func(t time.Time) *int64 {
		if t.IsZero() {
			return nil
		}
		n := at(t)
		return &n
	}
	c := k.cycle
	// Marshalling strings, integers and booleans cannot fail.
	text, _ := json.Marshal(record{
		Version: recordVersion, Quota: k.quota, Limit: k.limit, Size: k.size, Spread: k.spread,
		Stated: c.stated.Microseconds(), Period: c.period.Microseconds(),
		RefillAfter: at(c.edge.after), RefillBy: at(c.edge.by), Seen: c.seen, Sure: c.sure,
		OpenedAt: optional(k.openedAt), Probed: k.probed,
		Closed: k.closed, ClosedAt: at(k.closedAt), RefusedAt: at(k.refusedAt), LastWait: k.lastWait.Microseconds(),
		HintedAt: optional(k.hintedAt), ProbeAt: at(k.probeAt), Probing: k.probing,
	})
	return string(text)
}

// decode reads a record that the store returned at now. It reports false for
// one that is damaged or of an unknown format.
func decode(rec quotastore.Record, now time.Time) (quotaState, bool) {
	var r record
	if json.Unmarshal([]byte(rec.State), &r) != nil || !r.valid() {
		return quotaState{}, false
	}
	written := now.Add(-max(0, rec.Age))
	length := func(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
	at := func(n int64) time.Time { return written.Add(length(n)) }
	optional := func(n *int64) time.Time {
		if n == nil {
			return time.Time{}
		}
		return at(*n)
	}
	return quotaState{
		quota: r.Quota, limit: r.Limit, size: r.Size, spread: r.Spread,
		cycle: cycle{
			stated: length(r.Stated), period: length(r.Period),
			edge: span{at(r.RefillAfter), at(r.RefillBy)}, seen: r.Seen, sure: r.Sure,
		},
		epoch: rec.Epoch, openedAt: optional(r.OpenedAt), probed: r.Probed,
		closed: r.Closed, closedAt: at(r.ClosedAt), refusedAt: at(r.RefusedAt), lastWait: length(r.LastWait),
		hintedAt: optional(r.HintedAt), probeAt: at(r.ProbeAt), probing: r.Probing,
	}, true
}

// valid reports whether a gate could have written r. A record that could hold
// calls for longer than a gate would, or hide refusals from it, is not.
func (r *record) valid() bool {
	const longAgo = -365 * 24 * time.Hour
	within := func(n int64, lo, hi time.Duration) bool { return lo.Microseconds() <= n && n <= hi.Microseconds() }
	if r.Version != recordVersion || r.Limit < 0 || r.Size < 0 || r.Spread < 0 || !within(r.Period, minWindow, maxWindow) ||
		r.Stated != 0 && r.Stated != r.Period {
		return false
	}
	ahead := max(maxHint, time.Duration(r.Period)*time.Microsecond) + time.Minute
	return (r.Closed || r.OpenedAt != nil) &&
		(r.OpenedAt == nil || within(*r.OpenedAt, longAgo, time.Second)) &&
		(r.HintedAt == nil || within(*r.HintedAt, longAgo, ahead)) &&
		within(r.ClosedAt, longAgo, time.Second) && within(r.RefusedAt, longAgo, time.Second) &&
		within(r.RefillBy, longAgo, ahead) && within(r.RefillAfter, longAgo, ahead) && r.RefillAfter <= r.RefillBy &&
		within(r.ProbeAt, longAgo, ahead) && within(r.LastWait, 0, -longAgo)
}
