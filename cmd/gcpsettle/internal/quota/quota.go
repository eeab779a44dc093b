package quota

import (
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// An identity tells one quota from another. The bucket of one that has a name has no class.
type identity struct {
	kind   report.QuotaKind
	name   string
	bucket ratelimit.Key
}

// covers reports whether the quota may count a bucket's calls.
func (id identity) covers(bucket ratelimit.Key) bool {
	if id.name != "" {
		bucket.Class = 0
		if id.bucket.Region == "global" {
			bucket.Region = "global"
		}
	}
	return bucket == id.bucket
}

// A quota is what has been measured of one.
type quota struct {
	identity
	// These are as Google has stated them, or zero.
	limit     int
	period    time.Duration
	otherUnit bool

	classes ratelimit.Class // Read, Write, or the bits of both
	calls   int
	demand  demand

	holding  int
	since    time.Time     // from when it has held at least one
	waited   time.Duration // before that
	lastHeld time.Time
}

func (q *quota) hold() {
	q.lastHeld = time.Now()
	if q.holding == 0 {
		q.since = q.lastHeld
	}
	q.holding++
}

func (q *quota) release() {
	q.holding--
	if q.holding == 0 {
		q.waited += time.Since(q.since)
	}
}

// wait returns for how long it has held at least one call.
func (q *quota) wait() time.Duration {
	if q.holding > 0 {
		return q.waited + time.Since(q.since)
	}
	return q.waited
}

func (q *quota) report() report.Quota {
	r := report.Quota{
		Kind: q.kind, Name: q.name, Service: q.bucket.Service, Project: q.bucket.Project, Region: q.bucket.Region,
		Limit: q.limit, PeriodSeconds: q.period.Seconds(), Calls: q.calls, WaitSeconds: float64(q.wait().Milliseconds()) / 1000,
	}
	if q.classes == ratelimit.Read || q.classes == ratelimit.Write {
		r.Class = q.classes.String()
	}
	if !q.otherUnit {
		r.PeakDemand = q.demand.peak
	}
	return r
}
