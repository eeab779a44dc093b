package gcptest

import (
	"context"
	"math"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

const (
	// Forever is a length of time that no test outlasts.
	Forever time.Duration = math.MaxInt64
	// Immediately is the Duration of an [Outcome] whose first answer is final.
	Immediately time.Duration = -1
)

// Server is a fake Google Cloud in which every project, region and zone exists
// and starts empty. It is both an [http.RoundTripper] that answers from memory
// and an [http.Handler].
//
// A request for a googleapis.com host goes to that host's API. Any other is
// routed by its path and body, so one base URL serves every API. Where those do
// not tell, the path may begin with the host, as in /file.googleapis.com/v1/.
//
// The zero value is ready to use, and needs no closing. Set the fields before
// the first request. The methods may be called at any time, from any goroutine.
type Server struct {
	// Latency is the time that each request spends on the network, half of it
	// in each direction.
	Latency time.Duration
	// ClockSkew is how far the server's clock is ahead of time.Now. It moves the
	// Date header, timestamps in bodies and the edges of quota windows.
	ClockSkew time.Duration
	// DisableLog stops [Server.Requests] from recording, for benchmarks.
	DisableLog bool
	// Fallback answers requests for routes that the fake lacks, after faults
	// and quotas have had their turn. Its answers are buffered. When it is nil,
	// such requests get 404.
	//
	// It also gets every request for IAM, Resource Manager, Service Usage and Pub/Sub,
	// until [Server.SetLag] is called or one of their resources is seeded. Likewise it
	// gets the requests for other google.longrunning APIs, except for a collection
	// that was seeded, and all those for OAuth tokens, Cloud Storage, Cloud DNS, Cloud
	// Run v1, Service Networking, Cloud Billing, those other APIs' policies, IAM's
	// patch, Cloud SQL's databases and users, and Compute's image families, machine
	// types and rarer methods, such as bulkInsert, attachDisk and addHealthCheck. It
	// may answer with [Server.StartOperation].
	Fallback http.Handler
	// FallbackLast leaves Fallback only the requests that would get 404 without
	// it for want of a route.
	FallbackLast bool

	// turn is held while a request acts. It lets mu be released around a user's
	// function, which may then inspect the server yet needs no lock of its own.
	turn sync.Mutex
	mu   sync.Mutex

	store    store
	ledger   ledger
	agenda   agenda
	plans    ruleList[*planRule]
	faults   ruleList[*faultRule]
	quotas   ruleList[*quotaRule]
	caps     ruleList[*capRule]
	lags     ruleList[*lagRule]
	projects map[string]string           // project number to ID
	accounts map[string]*resource        // by email and by unique ID, deleted ones included
	hosts    map[netip.Prefix]netip.Addr // the last address that each range gave out
	log      []*Request
	serial   uint64
	// ownsSetup says that the fake serves setupRoutes even if there is a Fallback.
	ownsSetup bool

	standardKinds map[string][]*kind // by collection
	warnedOfPlan  bool
}

// Client returns a client whose requests the fake answers from memory,
// whatever their host.
func (s *Server) Client() *http.Client {
	return &http.Client{Transport: s}
}

// lock takes the state and brings it up to the present, which it returns.
func (s *Server) lock() time.Time {
	s.mu.Lock()
	now := time.Now()
	s.agenda.run(now)
	return now
}

// unlocked runs a user's function. The caller holds turn and mu.
func (s *Server) unlocked(f func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	f()
}

// exchange is the life of a request. It fails only when the caller has gone.
func (s *Server) exchange(r *http.Request, body []byte) (reply, error) {
	ctx := r.Context()
	if err := sleep(ctx, s.Latency/2); err != nil {
		return reply{}, err
	}
	answer := s.answer
	if isBatch(r) {
		answer = s.answerBatch
	}
	rep, err := answer(r, body)
	if err != nil {
		return reply{}, err
	}
	return rep, sleep(ctx, s.Latency-s.Latency/2)
}

// answer is the part of an exchange that happens at the server.
func (s *Server) answer(r *http.Request, body []byte) (reply, error) {
	c := parse(r, body)
	rep, fault := s.act(c)
	return s.deliver(c, rep, fault)
}

// deliver waits for whatever holds back the answer to a call that has acted, and applies its fault.
func (s *Server) deliver(c *call, rep reply, fault *Fault) (reply, error) {
	r := c.raw
	if rep.later != nil {
		var err error
		rep, err = rep.later(r.Context())
		if err != nil {
			return reply{}, err
		}
	}
	if fault != nil {
		if err := sleep(r.Context(), fault.delay()); err != nil {
			return reply{}, err
		}
		rep = fault.spoil(c, rep)
	}
	if c.logged != nil {
		s.mu.Lock()
		c.logged.Status = rep.status
		s.mu.Unlock()
	}
	return rep, nil
}

// act does all that a request does to the state, in one step.
func (s *Server) act(c *call) (reply, *Fault) {
	s.turn.Lock()
	defer s.turn.Unlock()
	c.Time = s.lock()
	defer s.mu.Unlock()

	s.route(c)
	if !s.DisableLog {
		entry := c.Request
		entry.Header = entry.Header.Clone()
		c.logged = &entry
		s.log = append(s.log, c.logged)
	}
	fault := s.pickFault(c)
	if fault != nil && !fault.After && (fault.Kind != CutBody || c.Class == Write) {
		return reply{}, fault
	}
	return s.serveWithinQuota(c), fault
}

func (s *Server) dispatch(c *call) reply {
	if rep, refused := s.checkProject(c); refused {
		return rep
	}
	switch {
	case c.handle == nil && c.standard == nil:
		return s.unrouted(c)
	case c.malformed != nil:
		return fail(http.StatusBadRequest, "parseError", "Invalid JSON payload received. %v", c.malformed)
	case c.query.Has("requestId") && !c.takesRequestID():
		return fail(http.StatusBadRequest, "invalid", `Invalid JSON payload received. Unknown name "requestId": `+
			`Cannot bind query parameter. Field 'requestId' could not be found in request message.`)
	}
	if op := s.ledger.byKey[c.dedupKey()]; op != nil && c.Class == Write {
		return c.ok(s.showOperation(c, op))
	}
	if c.standard != nil {
		return c.standard(s, c)
	}
	return c.handle(s, c)
}

// stamp formats t as the server's clock shows it.
func (s *Server) stamp(t time.Time) string {
	return t.Add(s.ClockSkew).UTC().Format("2006-01-02T15:04:05.000Z")
}

func (s *Server) nextID() uint64 {
	s.serial++
	return 1e18 + s.serial
}

func sleep(ctx context.Context, d time.Duration) error {
	if err := ctx.Err(); err != nil || d <= 0 {
		return err
	}
	// With no timer pending, synctest reports a hang that nothing will end.
	var elapsed <-chan time.Time
	if d != Forever {
		t := time.NewTimer(d)
		defer t.Stop()
		elapsed = t.C
	}
	select {
	case <-elapsed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
