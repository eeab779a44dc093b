package engine

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAnExpiringMapIsBoundedAndEmptiesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m expiring[int, int]
		const last = maxExpiring + 100
		for i := range last + 1 {
			m.put(i, i, time.Now().Add(time.Minute))
		}
		if value, _ := m.get(last); value != last || len(m.entries) != maxExpiring {
			t.Errorf("the newest of %d entries is %d", len(m.entries), value)
		}
		time.Sleep(2 * time.Minute)
		if _, found := m.get(last); found || m.inUse() {
			t.Errorf("%d entries are left", len(m.entries))
		}
	})
}
