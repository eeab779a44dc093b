package gcptest

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// QuotaKind is a way to enforce a [Quota].
type QuotaKind int

// The kinds of quota.
const (
	// FixedWindow admits Limit requests in each window, and refills all at once.
	FixedWindow QuotaKind = iota
	// SlidingWindow admits a request if it has admitted fewer than Limit in the
	// Window that ends now.
	SlidingWindow
	// TokenBucket starts with Burst tokens and gains Limit in each Window, evenly,
	// until it has Burst again. A request takes one.
	TokenBucket
	// RandomRefusals counts nothing, and refuses each request with the same Chance.
	RandomRefusals
)

// QuotaScope says who or what has a count of its own.
type QuotaScope int

// The scopes of a quota.
const (
	// PerProject counts all of a project's callers and resources together.
	PerProject QuotaScope = iota
	// PerUser counts each user of a project apart. The user is the quotaUser
	// parameter, or else X-Goog-Quota-User, or else the Authorization header.
	PerUser
	// PerResource counts each resource or model apart. Where there is no
	// [Request.Resource], that is the URL's path less any ":verb".
	PerResource
)

// Quota is a rate limit.
type Quota struct {
	// Limit is how many requests a window admits. Zero admits none.
	Limit int
	// Window is the length of a window: one minute if zero.
	Window time.Duration
	// Offset shifts fixed windows, which otherwise begin at multiples of Window
	// since the Unix epoch on the server's clock.
	Offset time.Duration
	// Neighbour is how much of each window someone else takes, ahead of any
	// request. A refusal still states the whole Limit.
	Neighbour int
	// Style is the wording of a refusal.
	Style Refusal

	// Kind is how the limit is enforced: in fixed windows if zero.
	Kind QuotaKind
	// Burst is the size of a TokenBucket: 1 if zero.
	Burst int
	// Chance is the share of requests, from 0 to 1, that RandomRefusals refuses.
	Chance float64
	// Seed decides which ones. The same Seed refuses the same places in the order
	// of arrival.
	Seed uint64

	// Per is who or what has a count of its own: each project if zero.
	Per QuotaScope
	// Metric is the quota's name in a refusal, such as "List requests". Quotas with
	// the same Metric share one count, of reads and writes alike, so setting one
	// Quota for several matches makes a quota over several methods.
	Metric string
	// CountRefused also charges a request that is refused, whether by this quota,
	// by another or by [Server.LimitOperations]. A TokenBucket never goes into debt.
	CountRefused bool
}

// SetQuota limits the rate of matching requests. As at Google, each service,
// project, and region or "global" has its own count of reads and of writes. A
// zone counts toward its region, and a poll is a read.
//
// Compute, GKE, Redis and Vertex AI ("aiplatform") are resource-based: they
// charge the project in the path. Any other API is client-based: it charges the
// project in X-Goog-User-Project, if that is sent.
//
// If m has an Action or a Path, or is Filtered, its refusal names a metric of its
// own. A request must fit every quota that matches it.
//
// Setting a quota for the same m again changes it, and keeps what has been spent
// unless the Kind, Per or Metric differs. Calling remove lifts it.
func (s *Server) SetQuota(m Match, q Quota) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.quotas, func(r *quotaRule) bool { return r.match == m })
	if at < 0 {
		at, s.quotas = len(s.quotas), append(s.quotas, &quotaRule{match: m})
	}
	rule := s.quotas[at]
	if rule.counters == nil || rule.quota.Metric != q.Metric {
		rule.counters = s.countersOf(q.Metric)
	}
	rule.quota = q
	return remover(s, &s.quotas, rule)
}

type quotaRule struct {
	match    Match
	quota    Quota
	counters map[counterKey]counter // shared by the rules of one Metric
}

type counterKey struct {
	kind            QuotaKind
	service         Service
	project, region string
	subject         string // the user or the resource
	write           bool
}

func (s *Server) countersOf(metric string) map[counterKey]counter {
	for _, rule := range s.quotas {
		if metric != "" && rule.quota.Metric == metric {
			return rule.counters
		}
	}
	return map[counterKey]counter{}
}

var resourceBased = map[Service]bool{Compute: true, GKE: true, Redis: true, vertexAI: true}

// consumer is the project that a call is charged to.
func (c *call) consumer() string {
	if resourceBased[c.Service] {
		return c.Project
	}
	return cmp.Or(c.Header.Get("X-Goog-User-Project"), c.Project)
}

func (c *call) subject(per QuotaScope) string {
	switch per {
	case PerUser:
		return cmp.Or(c.query.Get("quotaUser"), c.Header.Get("X-Goog-Quota-User"), c.Header.Get("Authorization"))
	case PerResource:
		name := c.URL.Path
		if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
			name = name[:colon]
		}
		return cmp.Or(c.Resource, name)
	}
	return ""
}

func (q Quota) window() time.Duration {
	if q.Window <= 0 {
		return time.Minute
	}
	return q.Window
}

// room is what the neighbour leaves of each window.
func (q Quota) room() int { return q.Limit - q.Neighbour }

func (r *quotaRule) counter(c *call) counter {
	q := r.quota
	key := counterKey{q.Kind, c.Service, c.consumer(), regionOf(c.Location), c.subject(q.Per), c.Class == Write && q.Metric == ""}
	if r.counters[key] == nil {
		r.counters[key] = newCounter(q)
	}
	return r.counters[key]
}

// serveWithinQuota serves a call if every matching quota admits it, and charges them.
func (s *Server) serveWithinQuota(c *call) reply {
	type charge struct {
		counter      counter
		countRefused bool
	}
	var rep reply
	charges := make([]charge, 0, 4)
	for _, rule := range s.quotas {
		if !rule.match.matches(&c.Request) {
			continue
		}
		count := rule.counter(c)
		if slices.ContainsFunc(charges, func(ch charge) bool { return ch.counter == count }) {
			continue // Two matches of one Metric overlap.
		}
		charges = append(charges, charge{count, rule.quota.CountRefused})
		if !count.admits(rule.quota, c.Time.Add(s.ClockSkew)) && !rep.refused {
			rep = rule.quota.refusal(c, rule.match)
		}
	}
	if !rep.refused {
		rep = s.dispatch(c)
	}
	for _, ch := range charges {
		if !rep.refused || ch.countRefused {
			ch.counter.spend()
		}
	}
	return rep
}

// A counter is the state of one quota for one project, user or resource.
type counter interface {
	// admits brings the counter up to now, and reports whether a request fits.
	admits(q Quota, now time.Time) bool
	// spend charges the request that admits was last asked about.
	spend()
}

func newCounter(q Quota) counter {
	switch q.Kind {
	case SlidingWindow:
		return new(slidingCounter)
	case TokenBucket:
		return new(tokenCounter)
	case RandomRefusals:
		return &randomCounter{rand.New(rand.NewPCG(q.Seed, 0))}
	}
	return new(fixedCounter)
}

type fixedCounter struct {
	window int64 // when it began, in Unix nanoseconds
	spent  int
}

func (f *fixedCounter) admits(q Quota, now time.Time) bool {
	at := now.UnixNano()
	if window := at - (at-int64(q.Offset))%int64(q.window()); window != f.window {
		*f = fixedCounter{window: window}
	}
	return f.spent < q.room()
}

func (f *fixedCounter) spend() { f.spent++ }

type slidingCounter struct {
	now   time.Time
	spent []time.Time // oldest first
}

func (s *slidingCounter) admits(q Quota, now time.Time) bool {
	s.now = now
	for len(s.spent) > 0 && now.Sub(s.spent[0]) >= q.window() {
		s.spent = s.spent[1:]
	}
	return len(s.spent) < q.room()
}

func (s *slidingCounter) spend() { s.spent = append(s.spent, s.now) }

// A tokenCounter measures tokens in the time that they take to come back, so that
// no rounding builds up.
type tokenCounter struct {
	full     time.Time     // when the bucket will be full again
	interval time.Duration // between tokens
	hasToken bool
}

func (t *tokenCounter) admits(q Quota, now time.Time) bool {
	if t.full.Before(now) {
		t.full = now
	}
	t.interval = q.window() / time.Duration(max(q.room(), 1))
	t.hasToken = q.room() > 0 && t.full.Sub(now) <= time.Duration(max(q.Burst, 1)-1)*t.interval
	return t.hasToken
}

func (t *tokenCounter) spend() {
	if t.hasToken {
		t.full = t.full.Add(t.interval)
	}
}

type randomCounter struct{ random *rand.Rand }

func (r *randomCounter) admits(q Quota, _ time.Time) bool { return r.random.Float64() >= q.Chance }

func (*randomCounter) spend() {}
