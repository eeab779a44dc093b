package gcptest

import (
	"container/heap"
	"time"
)

// agenda holds what is yet to happen. Nothing fires by itself: whoever looks at
// the state first runs all that has fallen due, in order.
type agenda struct {
	events eventHeap
	added  uint64
}

type event struct {
	at    time.Time
	order uint64
	do    func()
}

func (a *agenda) add(at time.Time, do func()) {
	a.added++
	heap.Push(&a.events, &event{at, a.added, do})
}

func (a *agenda) run(now time.Time) {
	for len(a.events) > 0 && !a.events[0].at.After(now) {
		heap.Pop(&a.events).(*event).do()
	}
}

type eventHeap []*event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *eventHeap) Push(e any)   { *h = append(*h, e.(*event)) }

func (h eventHeap) Less(i, j int) bool {
	if order := h[i].at.Compare(h[j].at); order != 0 {
		return order < 0
	}
	return h[i].order < h[j].order
}

func (h *eventHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}
