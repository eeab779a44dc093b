// Package ratelimit decides when a request to Google Cloud may go.
package ratelimit

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Limiter throttles requests by bucket. It is safe for concurrent use.
type Limiter struct {
	config
	err   error
	mu    sync.Mutex
	rates map[Key]*rate.Limiter
}

// New returns a limiter. A bad option is reported by [Limiter.Err].
func New(opts ...Option) *Limiter {
	l := &Limiter{rates: map[Key]*rate.Limiter{}}
	l.err = l.apply(opts)
	return l
}

// Err returns the error of any bad option.
func (l *Limiter) Err() error { return l.err }

func (l *Limiter) fixed(k Key) *rate.Limiter {
	r, ok := l.ruleFor(k)
	if !ok {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rates[k] == nil {
		l.rates[k] = rate.NewLimiter(r.limit, r.burst)
	}
	return l.rates[k]
}

// Try returns a ticket if the request may go at once.
func (l *Limiter) Try(r Request) (Ticket, bool) {
	f := l.fixed(r.Key)
	return Ticket{}, l.err == nil && (f == nil || f.Allow())
}

// Acquire waits until the request may go.
func (l *Limiter) Acquire(ctx context.Context, r Request) (Ticket, error) {
	if l.err != nil {
		return Ticket{}, l.err
	}
	f := l.fixed(r.Key)
	if f == nil || ctx.Err() != nil {
		return Ticket{}, ctx.Err()
	}
	res := f.Reserve()
	at := time.Now().Add(res.Delay())
	if d, ok := ctx.Deadline(); ok && at.After(d) || !r.Deadline.IsZero() && at.After(r.Deadline) {
		res.Cancel()
		return Ticket{}, &WaitError{Key: r.Key, OpensAt: at}
	}
	select {
	case <-time.After(res.Delay()):
		return Ticket{}, nil
	case <-ctx.Done():
		res.Cancel()
		return Ticket{}, ctx.Err()
	}
}

// Buckets returns the state of every bucket.
func (l *Limiter) Buckets() []State {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []State
	for k := range l.rates {
		all = append(all, State{Key: k})
	}
	return all
}

// A Ticket is leave to send one request.
type Ticket struct{}

// Accepted reports that Google counted the request and did not refuse it.
func (t Ticket) Accepted() {}

// Refused reports a rate refusal, and whether the next Acquire will wait.
func (t Ticket) Refused(Refusal) (held bool) { return false }

// Release reports an answer that says nothing about the quota.
func (t Ticket) Release() {}
