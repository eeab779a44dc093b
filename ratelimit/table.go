package ratelimit

import (
	"hash/maphash"
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

// A table holds a limiter's buckets, and drops those that are idle.
type table struct {
	seed    maphash.Seed
	buckets sync.Map     // from a Key's digest to *bucket
	swept   atomic.Int64 // the minute of the last sweep, since 1970
}

// digest stands for a key, since a sync.Map hashes a struct by reflection.
func (t *table) digest(k *Key) uint64 { return maphash.Comparable(t.seed, *k) }

func (t *table) find(k *Key) *bucket {
	found, _ := t.buckets.Load(t.digest(k))
	b, _ := found.(*bucket)
	return b
}

// add inserts b and returns it, or returns the bucket that got there first.
func (t *table) add(b *bucket, now time.Time) *bucket {
	t.sweep(now)
	first, _ := t.buckets.LoadOrStore(t.digest(&b.key), b)
	return first.(*bucket)
}

func (t *table) all() iter.Seq[*bucket] {
	return func(yield func(*bucket) bool) {
		t.buckets.Range(func(_, b any) bool { return yield(b.(*bucket)) })
	}
}

// sweep drops the idle buckets, once in a minute at most. No bucket's lock may be held.
func (t *table) sweep(now time.Time) {
	if m := minuteOf(now); t.swept.Load() == m || t.swept.Swap(m) == m {
		return
	}
	for b := range t.all() {
		b.mu.Lock()
		if b.dropped = b.dropped || b.isIdle(now); b.dropped {
			t.buckets.CompareAndDelete(t.digest(&b.key), b)
		}
		b.mu.Unlock()
	}
}
