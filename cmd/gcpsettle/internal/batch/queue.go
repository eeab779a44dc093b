package batch

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"
)

// An attempt waits for those of other parts, which may be queued or pausing. The first
// wait is longer, so that a busy machine does not split a healthy batch.
const (
	firstLinger = 250 * time.Millisecond
	linger      = 10 * time.Millisecond
)

// An attempt is one try of one part.
type attempt struct {
	part   *Part
	req    *http.Request
	answer chan Answer
}

// A queue gathers the attempts of a batch's parts, and keeps what their requests show of the batch as a whole.
type queue struct {
	base http.RoundTripper

	mu      sync.Mutex
	waiting []*attempt
	timer   *time.Timer
	linger  time.Duration
	flights int       // the requests that are on their way
	landed  time.Time // when the last of them ended
	busy    int       // the parts that may still make an attempt, and have none waiting or on its way

	header http.Header // of the first multipart answer, or the one that the client has been given
	whole  *Answer     // for the client, in place of the parts' answers
}

// RoundTrip sends an attempt of the part, in one request with those of other parts.
func (p *Part) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		_ = req.Body.Close() // the part goes as its client wrote it
	}
	a := &attempt{p, req, make(chan Answer, 1)}
	p.batch.update(func(q *queue) { q.waiting, q.busy = append(q.waiting, a), q.busy-1 })
	answer := <-a.answer // its request ends once no attempt in it is wanted
	return answer.Response, answer.Err
}

// update changes the queue, and sends what is waiting if no more can come.
func (b *Batch) update(change func(*queue)) {
	q := &b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	change(q)
	switch {
	case len(q.waiting) == 0:
	case q.busy == 0:
		b.flush()
	case q.timer == nil:
		q.timer = time.AfterFunc(q.linger, func() { b.update(func(*queue) { b.flush() }) })
	}
}

// flush needs the queue's lock.
func (b *Batch) flush() {
	q := &b.queue
	if q.timer != nil {
		q.timer.Stop()
	}
	attempts := q.waiting
	q.waiting, q.timer, q.linger = nil, nil, linger
	if len(attempts) == 0 {
		return
	}
	slices.SortFunc(attempts, func(x, y *attempt) int { return cmp.Compare(x.part.index, y.part.index) })
	q.flights++
	go func() {
		answers := b.send(attempts)
		b.update(func(q *queue) { q.busy, q.flights, q.landed = q.busy+len(attempts), q.flights-1, time.Now() })
		for i, a := range attempts {
			a.answer <- answers[i]
		}
	}()
}
