package gcptest

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Refusal is one of Google's ways to say that a rate quota is spent.
type Refusal int

// The styles of refusal.
const (
	// StatedLimit names the quota, and gives its size in an ErrorInfo. It is a 403
	// from Compute, and a 429 from any other API.
	StatedLimit Refusal = iota
	// Bare403 is a 403 that says only "Rate Limit Exceeded".
	Bare403
	// Bare429 is a 429 that says only "Rate Limit Exceeded".
	Bare429
)

// Quota is a rate limit, counted in fixed windows.
type Quota struct {
	// Limit is how many requests a window admits. Zero admits none.
	Limit int
	// Window is the length of a window: one minute if zero.
	Window time.Duration
	// Offset shifts the windows, which otherwise begin at multiples of Window since
	// the Unix epoch on the server's clock.
	Offset time.Duration
	// Neighbour is how much of each window someone else takes, at its start. A
	// refusal still states the whole Limit.
	Neighbour int
	// Style is the wording of a refusal.
	Style Refusal
}

// SetQuota limits the rate of matching requests. As at Google, each service,
// project, and region or "global" has its own count of reads and of writes. A
// zone counts toward its region, a poll is a read, X-Goog-User-Project names
// the project if it is sent, and a refused request costs nothing.
//
// If m has an Action or a Path, the quota is on that method, and its refusal
// names a metric of its own. A request must fit every quota that matches it.
//
// Setting a quota for the same m again changes it and keeps what has been spent.
// Calling remove lifts it.
func (s *Server) SetQuota(m Match, q Quota) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rule := range s.quotas {
		if rule.match == m {
			rule.quota = q
			return remover(s, &s.quotas, rule)
		}
	}
	rule := &quotaRule{m, q, map[bucketKey]*bucket{}}
	s.quotas = append(s.quotas, rule)
	return remover(s, &s.quotas, rule)
}

type quotaRule struct {
	match   Match
	quota   Quota
	buckets map[bucketKey]*bucket
}

type bucketKey struct {
	service         Service
	project, region string
	write           bool
}

type bucket struct {
	window int64 // when it began, in Unix nanoseconds
	spent  int
}

func (c *call) consumer() string { return cmp.Or(c.Header.Get("X-Goog-User-Project"), c.Project) }

func (q Quota) window() time.Duration {
	if q.Window <= 0 {
		return time.Minute
	}
	return q.Window
}

// bucket returns the call's count in the window that holds now.
func (r *quotaRule) bucket(c *call, now time.Time) *bucket {
	key := bucketKey{c.Service, c.consumer(), regionOf(c.Location), c.Class == Write}
	b := r.buckets[key]
	if b == nil {
		b = new(bucket)
		r.buckets[key] = b
	}
	at := now.UnixNano()
	if window := at - (at-int64(r.quota.Offset))%int64(r.quota.window()); window != b.window {
		*b = bucket{window: window}
	}
	return b
}

// charge spends one request from every matching quota, or from none.
func (s *Server) charge(c *call) (rep reply, refused bool) {
	owed := make([]*bucket, 0, 4)
	for _, rule := range s.quotas {
		if !rule.match.matches(&c.Request) {
			continue
		}
		b := rule.bucket(c, c.Time.Add(s.ClockSkew))
		if b.spent+rule.quota.Neighbour >= rule.quota.Limit {
			return rule.quota.refusal(c, rule.match.Action != "" || rule.match.Path != ""), true
		}
		owed = append(owed, b)
	}
	for _, b := range owed {
		b.spent++
	}
	return reply{}, false
}

func rateError(status int, message string) apiError {
	return newError(status, "usageLimits", "rateLimitExceeded", message)
}

func (q Quota) refusal(c *call, oneMethod bool) reply {
	switch q.Style {
	case Bare403:
		return rateError(http.StatusForbidden, "Rate Limit Exceeded").reply()
	case Bare429:
		return rateError(http.StatusTooManyRequests, "Rate Limit Exceeded").reply()
	}
	group := "read requests"
	switch {
	case oneMethod:
		group = strings.ToLower(strings.ReplaceAll(cmp.Or(c.Action, "method"), ".", " ")) + " calls"
	case c.Class == Write:
		group = "write requests"
	}
	period, unit := "minute", "min"
	if q.window() != time.Minute {
		seconds := strconv.FormatFloat(q.window().Seconds(), 'f', -1, 64)
		period, unit = seconds+" seconds", seconds+"s"
	}
	region, perRegion := regionOf(c.Location), ""
	unit = "1/" + unit + "/{project}"
	if region != "global" {
		perRegion, unit = " per region", unit+"/{region}"
	}
	host, number := string(c.Service)+".googleapis.com", numberOf(c.consumer())
	snake := strings.NewReplacer(" ", "_").Replace
	status := http.StatusTooManyRequests
	if c.Service == Compute {
		status = http.StatusForbidden
	}
	message := fmt.Sprintf("Quota exceeded for quota metric '%[1]s' and limit '%[1]s per %s%s' of service '%s' "+
		"for consumer 'project_number:%s'.", capitalise(group), period, perRegion, host, number)
	return rateError(status, message).with(rpcCodeFor("", status).name, "googleapis.com", "RATE_LIMIT_EXCEEDED", map[string]string{
		"consumer":          "projects/" + number,
		"service":           host,
		"quota_metric":      host + "/" + snake(group+perRegion),
		"quota_limit":       camelCase(snake(" " + group + " per " + period + " per project" + perRegion)),
		"quota_limit_value": strconv.Itoa(q.Limit),
		"quota_location":    region,
		"quota_unit":        unit,
	}).reply()
}

// LimitOperations refuses a matching write, with a 403 whose reason is
// CONCURRENT_OPERATIONS_QUOTA_EXCEEDED, while n operations with the same action
// are running in its project and region. Where several limits apply, the newest
// wins. Calling remove lifts it.
func (s *Server) LimitOperations(m Match, n int) (remove func()) {
	return addRule(s, &s.caps, &capRule{m, n})
}

type capRule struct {
	match Match
	limit int
}

type flightKey struct {
	place
	action string
}

func flightKeyOf(r *Request) flightKey {
	return flightKey{place{r.Service, r.Project, regionOf(r.Location)}, r.Action}
}

func (s *Server) checkInFlight(c *call) (rep reply, refused bool) {
	for _, rule := range s.caps {
		if !rule.match.matches(&c.Request) {
			continue
		}
		if s.ledger.running[flightKeyOf(&c.Request)] < rule.limit {
			break
		}
		host, region, metric := string(c.Service)+".googleapis.com", regionOf(c.Location), "regional"
		if region == "global" {
			metric = "global"
		}
		return rateError(http.StatusForbidden, "Rate Limit Exceeded").with(
			"PERMISSION_DENIED", host, "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", map[string]string{
				"containerType": "PROJECT",
				"containerId":   numberOf(c.Project),
				"quotaMetric":   host + "/" + metric + "_concurrent_operations",
				"operationType": strings.ReplaceAll(c.Action, ".", "_"),
				"location":      region,
			}).reply(), true
	}
	return reply{}, false
}
