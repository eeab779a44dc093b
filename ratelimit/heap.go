package ratelimit

import "container/heap"

// An order ranks waiters, and says where each keeps its index in the heap.
type order interface {
	less(a, b *waiter) bool
	index(w *waiter) *int
}

type byNumber struct{}

func (byNumber) less(a, b *waiter) bool { return a.number < b.number }
func (byNumber) index(w *waiter) *int   { return &w.lineIndex }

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

func (h *waiterHeap[O]) add(w *waiter) { heap.Push(h, w) }

func (h *waiterHeap[O]) remove(w *waiter) {
	var o O
	heap.Remove(h, *o.index(w))
}
