package ratelimit

import (
	"container/heap"
	"time"
)

// A queue orders waiters by their call's first arrival. It is a heap because a
// refused call comes back to the place that it had.
type queue struct {
	waiters []*waiter
	// soonest is at or before every waiter's deadline, or zero if none has one.
	soonest time.Time
}

func (q *queue) first() *waiter {
	if len(q.waiters) == 0 {
		return nil
	}
	return q.waiters[0]
}

func (q *queue) add(w *waiter) {
	heap.Push(q, w)
	q.soonest = earliest(q.soonest, w.deadline)
}

func (q *queue) remove(w *waiter) {
	heap.Remove(q, w.index)
	if len(q.waiters) == 0 {
		*q = queue{}
	}
}

// dueBy returns the waiters whose deadline is t or earlier. The caller must
// remove them.
func (q *queue) dueBy(t time.Time) (due []*waiter) {
	if q.soonest.IsZero() || q.soonest.After(t) {
		return nil
	}
	q.soonest = time.Time{}
	for _, w := range q.waiters {
		if !w.deadline.IsZero() && !w.deadline.After(t) {
			due = append(due, w)
		} else {
			q.soonest = earliest(q.soonest, w.deadline)
		}
	}
	return due
}

// The methods below are for package heap.

func (q *queue) Len() int { return len(q.waiters) }

func (q *queue) Less(i, j int) bool { return q.waiters[i].place < q.waiters[j].place }

func (q *queue) Swap(i, j int) {
	q.waiters[i], q.waiters[j] = q.waiters[j], q.waiters[i]
	q.waiters[i].index, q.waiters[j].index = i, j
}

func (q *queue) Push(x any) {
	w := x.(*waiter)
	w.index = len(q.waiters)
	q.waiters = append(q.waiters, w)
}

func (q *queue) Pop() any {
	last := len(q.waiters) - 1
	w := q.waiters[last]
	q.waiters[last] = nil
	q.waiters = q.waiters[:last]
	return w
}
