package throttle

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// A world is a limit, a job that runs into it, and bystanders that it does not cover.
type world struct {
	description string
	latency     time.Duration
	start       time.Duration // into the minute

	quota  gcptest.Quota
	covers []gcptest.Match

	// A world with a cap has no quota. Its neighbours are workers with a transport
	// of their own.
	atOnce, neighbours int
	length             time.Duration // of each operation

	calls, workers int
	timeout        time.Duration // of the job's calls; none if zero
	job, bystander func(int) call
}

// jobLength is about how long a limit makes a job take. Backoff's longest gap is a
// small part of it, and so is one window.
const jobLength = 12 * time.Minute

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func between[N int | time.Duration](r *rand.Rand, least, most N) N {
	return least + N(r.Int64N(int64(most-least+1)))
}

func drawWorld(seed uint64) world {
	r := rand.New(rand.NewPCG(seed, seed))
	w := world{
		latency: time.Duration(between(r, 20, 400)) * time.Millisecond,
		start:   time.Duration(r.IntN(60_000)) * time.Millisecond,
	}
	// The kinds take turns, so any five seeds in a row try them all.
	switch seed % 5 {
	case 0:
		w.drawCap(r)
	case 1:
		w.drawQuota(r, gcptest.FixedWindow)
	case 2:
		w.drawQuota(r, gcptest.SlidingWindow)
	case 3:
		w.drawQuota(r, gcptest.TokenBucket)
	case 4:
		w.drawQuota(r, gcptest.RandomRefusals)
	}
	w.describe("%d calls by %d workers, timeout %v, latency %v, starting at %v", w.calls, w.workers, w.timeout, w.latency, w.start)
	return w
}

func (w *world) describe(format string, args ...any) {
	w.description = strings.TrimPrefix(w.description+"; "+fmt.Sprintf(format, args...), "; ")
}

func (w *world) drawCap(r *rand.Rand) {
	w.atOnce, w.length = between(r, 5, 40), time.Duration(between(r, 10, 45))*time.Second
	w.neighbours = oneOf(r, 0, w.atOnce/4)
	w.calls, w.workers = w.atOnce*int(jobLength/w.length), w.atOnce*between(r, 2, 4)
	w.timeout = oneOf(r, 0, 5*time.Minute)
	w.job, w.bystander = insertDisk, insertAddress
	w.describe("a cap of %d operations of %v, with %d neighbours", w.atOnce, w.length, w.neighbours)
}

func (w *world) drawQuota(r *rand.Rand, kind gcptest.QuotaKind) {
	q := &w.quota
	q.Kind = kind
	w.timeout = oneOf(r, 0, 0, 30*time.Second, 2*time.Minute)
	if kind == gcptest.RandomRefusals {
		q.Chance, q.Seed = oneOf(r, 0.002, 0.01, 0.05, 0.1, 0.2), r.Uint64()
		w.calls, w.workers, w.latency = randomCalls, between(r, 2, 32), w.latency+randomLatency
		w.describe("%g%% refused at random", 100*q.Chance)
		w.drawCoverage(r, gcptest.Exhausted429, gcptest.Bare429)
		return
	}

	q.Window = oneOf(r, time.Minute, time.Minute, 100*time.Second, 10*time.Second)
	q.Limit = int(time.Duration(between(r, 120, 400)) * q.Window / time.Minute)
	q.Neighbour = oneOf(r, 0, r.IntN(q.Limit/2))
	w.calls, w.workers = (q.Limit-q.Neighbour)*int(jobLength/min(q.Window, time.Minute)), between(r, 4, 64)
	w.describe("%d in %v, of which a neighbour takes %d", q.Limit, q.Window, q.Neighbour)
	switch kind {
	case gcptest.TokenBucket:
		q.Burst = oneOf(r, 1, 5, 20, q.Limit)
		w.describe("a token bucket of %d", q.Burst)
	case gcptest.SlidingWindow:
		w.describe("a sliding window")
	default:
		q.Offset = oneOf(r, 0, between(r, 0, q.Window).Truncate(time.Millisecond))
		w.describe("fixed windows, offset by %v", q.Offset)
	}
	w.drawCoverage(r, gcptest.StatedLimit, gcptest.StatedLimit, gcptest.Bare403, gcptest.Bare429, gcptest.Exhausted429)
}

// A coverage is what a quota covers, with calls inside it and outside.
type coverage struct {
	name           string
	covers         []gcptest.Match
	per            gcptest.QuotaScope
	metric         string
	job, bystander func(int) call
	// stated is for quotas that name themselves at Google. A bare refusal from
	// Compute, for one, stands for a main group.
	stated bool
}

var (
	inDemo    = []gcptest.Match{{Project: "demo"}}
	listDisks = get(computeAPI + zone + "/disks")

	coverages = []coverage{
		{
			name: "a Compute project", covers: inDemo,
			job: inTurn(getDisk, listDisks), bystander: inTurn(get(computeAPI + "projects/other/zones/us-central1-a/disks")),
		},
		{
			name: "two Compute lists", covers: []gcptest.Match{{Action: "disks.list"}, {Action: "instances.list"}}, metric: "List requests",
			job: inTurn(listDisks, get(computeAPI+zone+"/instances")), bystander: inTurn(getDisk), stated: true,
		},
		{
			name: "filtered Compute lists", covers: []gcptest.Match{{Filtered: true}},
			job: inTurn(get(listDisks.url + "?filter=name%3Dx")), bystander: inTurn(getDisk), stated: true,
		},
		{
			name: "a project's secrets", covers: inDemo,
			job: getSecret, bystander: inTurn(get(secretsAPI + "projects/other/secrets/s")),
		},
		{
			name: "one Secret Manager method", covers: []gcptest.Match{{Path: ":access"}},
			job: func(i int) call { return get(getSecret(i).url + "/versions/1:access") }, bystander: getSecret,
		},
		{
			name: "a Vertex AI model", covers: []gcptest.Match{{Path: "/models/pro:"}}, per: gcptest.PerResource,
			job: inTurn(generate("pro")), bystander: inTurn(generate("flash")),
		},
		{
			name: "a Cloud SQL user", covers: inDemo, per: gcptest.PerUser,
			job: inTurn(get(sqlAPI + database).as("ann")), bystander: inTurn(get(sqlAPI + database).as("bob")), stated: true,
		},
	}

	styleNames = map[gcptest.Refusal]string{
		gcptest.StatedLimit: "a stated limit", gcptest.Bare403: "a bare 403", gcptest.Bare429: "a bare 429",
		gcptest.Exhausted429: "resource exhausted",
	}
)

func (w *world) drawCoverage(r *rand.Rand, styles ...gcptest.Refusal) {
	c, style := oneOf(r, coverages...), oneOf(r, styles...)
	for c.stated && w.quota.Kind == gcptest.RandomRefusals {
		c = oneOf(r, coverages...)
	}
	if c.stated {
		style = gcptest.StatedLimit
	}
	w.quota.Per, w.quota.Metric, w.quota.Style = c.per, c.metric, style
	w.covers, w.job, w.bystander = c.covers, c.job, c.bystander
	w.describe("on %s, with %s", c.name, styleNames[style])
}
