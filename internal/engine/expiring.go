package engine

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// maxExpiring bounds an expiring map. When it is full, a new entry replaces any other.
const maxExpiring = 16_384

// An expiring is a map whose entries expire. The zero value is empty, and is safe
// for concurrent use.
type expiring[K comparable, V any] struct {
	size atomic.Int32

	mu      sync.Mutex
	entries map[K]expiringEntry[V]
	sweptAt time.Time
}

type expiringEntry[V any] struct {
	value V
	until time.Time
}

// inUse reports whether there may be any entry. It takes no lock.
func (m *expiring[K, V]) inUse() bool { return m.size.Load() > 0 }

func (m *expiring[K, V]) get(key K) (V, bool) {
	m.mu.Lock()
	defer m.unlock()
	return m.find(key)
}

// take is get, and removes the entry.
func (m *expiring[K, V]) take(key K) (V, bool) {
	m.mu.Lock()
	defer m.unlock()
	defer delete(m.entries, key)
	return m.find(key)
}

func (m *expiring[K, V]) find(key K) (value V, ok bool) {
	if e, found := m.entries[key]; found && time.Now().Before(e.until) {
		return e.value, true
	}
	return value, false
}

func (m *expiring[K, V]) put(key K, value V, until time.Time) {
	m.mu.Lock()
	defer m.unlock()
	if m.entries == nil {
		m.entries = map[K]expiringEntry[V]{}
	}
	delete(m.entries, key)
	for other := range m.entries {
		if len(m.entries) < maxExpiring {
			break
		}
		delete(m.entries, other)
	}
	m.entries[key] = expiringEntry[V]{value, until}
}

// unlock drops the entries that have expired, once in a while, and frees the lock.
func (m *expiring[K, V]) unlock() {
	if now := time.Now(); now.Sub(m.sweptAt) > time.Minute {
		m.sweptAt = now
		maps.DeleteFunc(m.entries, func(_ K, e expiringEntry[V]) bool { return !now.Before(e.until) })
	}
	m.size.Store(int32(len(m.entries)))
	m.mu.Unlock()
}
