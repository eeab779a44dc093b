// Package quota measures what each quota costs a command: how many calls it holds,
// for how long, and how much the command asks of it. Its memory is bounded.
package quota

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

// maxQuotas is how many are kept. The one that has cost least makes room.
const maxQuotas = 256

// A Meter sits on both sides of the library. A quota holds a call from when the call
// is refused or queued until it is next sent, or ends. The zero value is ready to
// use, and is safe for concurrent use.
type Meter struct {
	// Fixed says that the user has set a rate.
	Fixed bool

	mu      sync.Mutex
	history history
	quotas  []*quota
}

// A call is one of the command's. The meter's lock guards it.
type call struct {
	stream  stream
	holder  *quota // or nil
	counted []*quota
}

type callKey struct{}

// Begin counts a call. It returns the context to make it with, and a function for its end.
func (m *Meter) Begin(ctx context.Context, about *apicall.Description) (context.Context, func()) {
	c := &call{stream: streamOf(about)}
	m.mu.Lock()
	now := time.Now()
	m.history.add(c.stream, now)
	for _, q := range m.quotas {
		q.demand.add(c.stream, now)
	}
	m.mu.Unlock()
	ctx = transport.WithCallOptions(ctx, transport.OnQueue(func(state ratelimit.State) { m.queued(c, state) }))
	return context.WithValue(ctx, callKey{}, c), func() { m.release(c) }
}

// Wrap returns what the library should send through.
func (m *Meter) Wrap(base http.RoundTripper) http.RoundTripper { return &sender{m, base} }

type sender struct {
	meter *Meter
	base  http.RoundTripper
}

func (s *sender) RoundTrip(req *http.Request) (*http.Response, error) {
	c, ok := req.Context().Value(callKey{}).(*call)
	if !ok { // a poll of our own
		return s.base.RoundTrip(req)
	}
	s.meter.release(c)
	resp, err := s.base.RoundTrip(req)
	if err == nil && refusal.IsRejection(resp.StatusCode) {
		s.meter.rejected(c, req, resp)
	}
	return resp, err
}

// rejected holds a call if the answer is a quota's refusal. The request may be a poll
// that the call waits for.
func (m *Meter) rejected(c *call, req *http.Request, resp *http.Response) {
	verdict, kind := apicall.Judge(resp), report.RateQuota
	if verdict.Kind == refusal.InFlight && !verdict.OfResource {
		kind = report.OperationQuota
	} else if !verdict.Kind.OfQuota() {
		return
	}
	about := apicall.DescribeHTTP(req)
	stated, from := refusal.StatedIn(apicall.Peek(resp).Bytes()), streamOf(&about)
	id := identity{kind: kind, name: redact.Text(stated.Name, about.Credentials()), bucket: from.Value().bucket}
	if id.name != "" {
		id.bucket.Class = 0 // one quota can count reads and writes
	}
	if id.name != "" && stated.Global {
		id.bucket.Region = "global"
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	q := m.quota(id)
	q.limit, q.period = cmp.Or(stated.Limit, q.limit), cmp.Or(verdict.Quota.Window, q.period)
	q.otherUnit = q.otherUnit || stated.OtherUnit
	// Only Compute is known to have quotas that count every method.
	m.hold(c, q, from, verdict.Quota.Main && about.Service == "compute")
}

func (m *Meter) queued(c *call, state ratelimit.State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var q *quota
	switch {
	case state.Line != "" && state.Method == "": // a busy resource
		c.release()
		return
	case state.Line != "":
		q = m.known(report.OperationQuota, state)
	case state.Window == 0 && m.Fixed:
		q = m.quota(identity{kind: report.FixedRate, bucket: state.Key})
	default:
		q = m.known(report.RateQuota, state)
	}
	from := c.stream
	if from.Value().bucket != state.Key {
		from = pollsIn(state.Key)
	}
	m.hold(c, q, from, q.kind == report.FixedRate)
}

// known returns the quota that a queue is for. A line does not name it, nor does the
// queue of a call that is only behind others. It is then the bucket's latest.
func (m *Meter) known(kind report.QuotaKind, state ratelimit.State) *quota {
	anyName := state.Window == 0
	var latest *quota
	for _, q := range m.quotas {
		if q.kind == kind && q.covers(state.Key) && (anyName || q.name == state.Quota) && (latest == nil || q.lastHeld.After(latest.lastHeld)) {
			latest = q
		}
	}
	if latest != nil {
		return latest
	}
	id := identity{kind: kind, name: state.Quota, bucket: state.Key} // another run has met it, and told the shared store
	if id.name != "" {
		id.bucket.Class = 0
	}
	return m.quota(id)
}

// quota returns a quota, which it adds if need be.
func (m *Meter) quota(id identity) *quota {
	if i := slices.IndexFunc(m.quotas, func(q *quota) bool { return q.identity == id }); i >= 0 {
		return m.quotas[i]
	}
	if len(m.quotas) == maxQuotas {
		least := slices.MinFunc(m.quotas, func(a, b *quota) int { return cmp.Compare(a.wait(), b.wait()) })
		m.quotas = slices.DeleteFunc(m.quotas, func(q *quota) bool { return q == least })
	}
	// These may be parts of a URL that holds a credential.
	id.name, id.bucket.Service = strings.Clone(id.name), strings.Clone(id.bucket.Service)
	id.bucket.Project, id.bucket.Region = strings.Clone(id.bucket.Project), strings.Clone(id.bucket.Region)
	q := &quota{identity: id}
	m.quotas = append(m.quotas, q)
	return q
}

// hold notes that a quota holds a call, and so counts that stream, or its whole bucket.
func (m *Meter) hold(c *call, q *quota, from stream, wholeBucket bool) {
	if c.holder != q {
		c.release()
		c.holder = q
		q.hold()
	}
	if !slices.Contains(c.counted, q) {
		c.counted = append(c.counted, q)
		q.calls++
	}
	q.classes |= from.Value().bucket.Class
	if q.kind != report.OperationQuota {
		q.demand.cover(from, wholeBucket, cmp.Or(q.period, time.Minute), &m.history)
	}
}

func (m *Meter) release(c *call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c.release()
}

func (c *call) release() {
	if c.holder != nil {
		c.holder.release()
		c.holder = nil
	}
}

// Quotas returns those that have held calls so far, the costliest first.
func (m *Meter) Quotas() (all []report.Quota) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, q := range m.quotas {
		all = append(all, q.report())
	}
	slices.SortStableFunc(all, func(a, b report.Quota) int { return cmp.Compare(b.WaitSeconds, a.WaitSeconds) })
	return all
}
