package recent

import (
	"container/list"
	"slices"
	"strings"
	"time"
)

// Bounds on the memory. Each kind has a shelf of its own, so that a large teardown
// does not push out a new account.
const (
	maxOnShelf = 4096
	maxName    = 512
)

// A key is one way to name a thing.
type key struct{ name, project string }

// cleaned returns the thing with only its usable names, in lower case and apart
// from the documents that they came from.
func (t thing) cleaned() thing {
	clean := func(names []string) (kept []string) {
		for _, name := range names {
			if name = strings.ToLower(name); name != "" && len(name) <= maxName && !slices.Contains(kept, name) {
				kept = append(kept, strings.Clone(name))
			}
		}
		return kept
	}
	return thing{clean(t.names), clean(t.projects)}
}

func (t thing) String() string {
	switch {
	case len(t.projects) == 0:
		return t.names[0]
	case len(t.names) == 0:
		return t.projects[0]
	}
	return t.names[0] + " in project " + t.projects[0]
}

func keysOf(t thing) (keys []key) {
	t = t.cleaned()
	for i := range max(len(t.names), 1) {
		for j := range max(len(t.projects), 1) {
			var k key
			if i < len(t.names) {
				k.name = t.names[i]
			}
			if j < len(t.projects) {
				k.project = t.projects[j]
			}
			if k != (key{}) {
				keys = append(keys, k)
			}
		}
	}
	return keys
}

// A shelf holds values under several keys each, until they expire or newer ones
// need the room. The zero value is empty.
type shelf[T any] struct {
	byAge list.List // of *entry[T], oldest first
	byKey map[key]*list.Element
}

type entry[T any] struct {
	value   T
	keys    []key
	expires time.Time
}

func (s *shelf[T]) find(k key) *entry[T] {
	s.trim(maxOnShelf)
	if element := s.byKey[k]; element != nil {
		return element.Value.(*entry[T])
	}
	return nil
}

// put replaces whatever has one of the keys, and returns when the value expires.
func (s *shelf[T]) put(keys []key, value T) time.Time {
	s.remove(keys)
	if s.trim(maxOnShelf - 1); s.byKey == nil {
		s.byKey = map[key]*list.Element{}
	}
	added := &entry[T]{value, keys, time.Now().Add(Lifetime)}
	element := s.byAge.PushBack(added)
	for _, k := range keys {
		s.byKey[k] = element
	}
	return added.expires
}

// remove drops whatever has one of the keys, and returns its other keys.
func (s *shelf[T]) remove(keys []key) (others []key) {
	for _, k := range keys {
		if element := s.byKey[k]; element != nil {
			others = append(others, s.drop(element)...)
		}
	}
	return slices.DeleteFunc(others, func(k key) bool { return slices.Contains(keys, k) })
}

func (s *shelf[T]) drop(element *list.Element) []key {
	keys := s.byAge.Remove(element).(*entry[T]).keys
	for _, k := range keys {
		delete(s.byKey, k)
	}
	return keys
}

// trim drops what has expired, and then the oldest until at most that many are left.
func (s *shelf[T]) trim(most int) {
	for oldest := s.byAge.Front(); oldest != nil; oldest = s.byAge.Front() {
		if s.byAge.Len() <= most && time.Now().Before(oldest.Value.(*entry[T]).expires) {
			return
		}
		s.drop(oldest)
	}
	s.byKey = nil
}
