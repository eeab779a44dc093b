package ratelimit

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A table finds buckets without a lock or an allocation, which sync.Map does
// not promise for a struct key. It is a hash table whose chains never change
// once they are published.
type table struct {
	seed  maphash.Seed
	slots atomic.Pointer[[]atomic.Pointer[entry]]

	swept atomic.Int64 // the minute of the last sweep, since 1970

	mu      sync.Mutex // held to change the table, and before any bucket's lock
	buckets []*bucket
}

type entry struct {
	bucket *bucket
	next   *entry
}

func (t *table) init() {
	t.seed = maphash.MakeSeed()
	t.rebuild()
}

func (t *table) slot(slots []atomic.Pointer[entry], k *Key) *atomic.Pointer[entry] {
	// A program uses few services, so hashing their names would not pay.
	h := maphash.String(t.seed, k.Project) + 31*maphash.String(t.seed, k.Region) + uint64(len(k.Service))<<2 + uint64(k.Class)
	return &slots[h&uint64(len(slots)-1)]
}

// find takes a pointer because copying a key shows in the fast path.
func (t *table) find(k *Key) *bucket {
	for e := t.slot(*t.slots.Load(), k).Load(); e != nil; e = e.next {
		if e.bucket.key == *k && !e.bucket.dropped.Load() {
			return e.bucket
		}
	}
	return nil
}

// add inserts b and returns it, or returns the bucket that got there first.
func (t *table) add(b *bucket, now time.Time) *bucket {
	t.mu.Lock()
	defer t.mu.Unlock()
	if first := t.find(&b.key); first != nil {
		return first
	}
	t.sweep(now)
	t.buckets = append(t.buckets, b)
	if slots := *t.slots.Load(); len(t.buckets) <= len(slots) {
		t.push(slots, b)
	} else {
		t.rebuild()
	}
	return b
}

// live returns the buckets that are not idle.
func (t *table) live(now time.Time) []*bucket {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep(now)
	return slices.Clone(t.buckets)
}

// tidy sweeps if that is due and need not wait. No bucket's lock may be held.
func (t *table) tidy(now time.Time) {
	if t.swept.Load() != minuteOf(now) && t.mu.TryLock() {
		defer t.mu.Unlock()
		t.sweep(now)
	}
}

// sweep drops the idle buckets, once in a minute at most.
func (t *table) sweep(now time.Time) {
	if m := minuteOf(now); t.swept.Swap(m) == m {
		return
	}
	before := len(t.buckets)
	t.buckets = slices.DeleteFunc(t.buckets, func(b *bucket) bool { return b.dropIfIdle(now) })
	if len(t.buckets) < before {
		t.buckets = slices.Clone(t.buckets)
		t.rebuild()
	}
}

func (t *table) rebuild() {
	slots := make([]atomic.Pointer[entry], 2<<bits.Len(uint(len(t.buckets)|15)))
	for _, b := range t.buckets {
		t.push(slots, b)
	}
	t.slots.Store(&slots)
}

func (t *table) push(slots []atomic.Pointer[entry], b *bucket) {
	slot := t.slot(slots, &b.key)
	slot.Store(&entry{b, slot.Load()})
}
