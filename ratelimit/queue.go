package ratelimit

import (
	"container/heap"
	"time"
)

// A queue orders waiters by their call's first arrival. It is a heap because a
// refused call comes back to the place that it had. A second heap finds those
// whose deadline is near without a walk through the rest.
type queue struct {
	line waiterHeap[byPlace]
	due  waiterHeap[byDeadline] // of those that have one
}

func (q *queue) len() int { return len(q.line) }

func (q *queue) first() *waiter {
	if len(q.line) == 0 {
		return nil
	}
	return q.line[0]
}

// soonest returns the earliest deadline of a waiter, or zero if none has one.
func (q *queue) soonest() time.Time {
	if len(q.due) == 0 {
		return time.Time{}
	}
	return q.due[0].deadline
}

// dueBy returns a waiter whose deadline is t or earlier, or nil.
func (q *queue) dueBy(t time.Time) *waiter {
	if len(q.due) == 0 || q.soonest().After(t) {
		return nil
	}
	return q.due[0]
}

func (q *queue) add(w *waiter) {
	heap.Push(&q.line, w)
	if !w.deadline.IsZero() {
		heap.Push(&q.due, w)
	}
}

func (q *queue) remove(w *waiter) {
	heap.Remove(&q.line, w.lineIndex)
	if !w.deadline.IsZero() {
		heap.Remove(&q.due, w.dueIndex)
	}
	if len(q.line) == 0 {
		*q = queue{}
	}
}

// An order ranks waiters, and says where each keeps its index in the heap.
type order interface {
	less(a, b *waiter) bool
	index(w *waiter) *int
}

type byPlace struct{}

func (byPlace) less(a, b *waiter) bool { return a.place < b.place }
func (byPlace) index(w *waiter) *int   { return &w.lineIndex }

type byDeadline struct{}

func (byDeadline) less(a, b *waiter) bool { return a.deadline.Before(b.deadline) }
func (byDeadline) index(w *waiter) *int   { return &w.dueIndex }

// A waiterHeap implements [heap.Interface].
type waiterHeap[O order] []*waiter

func (h *waiterHeap[O]) Len() int { return len(*h) }

func (h *waiterHeap[O]) Less(i, j int) bool {
	var o O
	return o.less((*h)[i], (*h)[j])
}

func (h *waiterHeap[O]) Swap(i, j int) {
	var o O
	s := *h
	s[i], s[j] = s[j], s[i]
	*o.index(s[i]), *o.index(s[j]) = i, j
}

func (h *waiterHeap[O]) Push(x any) {
	var o O
	w := x.(*waiter)
	*o.index(w) = len(*h)
	*h = append(*h, w)
}

func (h *waiterHeap[O]) Pop() any {
	s, last := *h, len(*h)-1
	w := s[last]
	s[last] = nil
	*h = s[:last]
	return w
}
