// Package jsonscan splits a JSON object into its top-level members without
// decoding them. Unlike encoding/json it can read the start of a document that
// has not all arrived, and it matches keys exactly.
package jsonscan

import (
	"bytes"
	"encoding/json"
	"iter"
)

// maxIndexed is how many members an Object lists. An entry can be ten times the
// size of its member, so any more are found by scanning again.
const maxIndexed = 256

// An Object is the top-level members of an object. They point into the scanned bytes.
type Object struct {
	indexed []Member
	rest    []byte // from the first member that is not indexed
	count   int
	escaped int // keys in rest that have an escape
}

// A Member is one key and its raw value. The value is nil if the input ends in it.
type Member struct {
	Key, Value []byte
}

// A State says how far a scan got.
type State int

// The states of a scan.
const (
	Invalid  State = iota // not the start of an object
	Partial               // the input ends before the object does
	Complete              // the object ends; what follows it is ignored
)

// Scan returns the members of the object that data starts with. It checks the
// object's own punctuation, and only the nesting of its values. An object with
// hundreds of keys that have an escape counts as Invalid.
func Scan(data []byte) (Object, State) {
	s := scanner{data: data}
	if state := s.expect('{'); state != Complete {
		return Object{}, state
	}
	if s.expect('}') == Complete {
		return Object{}, Complete
	}
	o := Object{indexed: make([]Member, 0, 16)}
	state := s.members(func(m Member, start int) bool {
		if o.count < maxIndexed {
			o.indexed = append(o.indexed, m)
		} else {
			if o.rest == nil {
				o.rest = data[start:]
			}
			if !bytes.HasPrefix(data[start+1:], m.Key) || data[start+1+len(m.Key)] != '"' {
				o.escaped++
			}
		}
		o.count++
		return o.escaped <= maxIndexed
	})
	if o.escaped > maxIndexed {
		return Object{indexed: o.indexed, count: maxIndexed}, Invalid // each look would decode them all again
	}
	return o, state
}

// Elements yields the raw elements of an array, as far as data is one.
func Elements(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		s := scanner{data: data}
		for before := byte('['); s.expect(before) == Complete; before = ',' {
			if value, state := s.value(); state != Complete || !yield(value) {
				return
			}
		}
	}
}

// Members yields the keys and raw values of an object, as far as data is one. It
// allocates nothing, and so leaves any escapes in a key as they are.
func Members(data []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		s := scanner{data: data}
		for before := byte('{'); s.expect(before) == Complete && s.expect('"') == Complete; before = ',' {
			start := s.at
			if !s.skipString() {
				return
			}
			key := data[start : s.at-1]
			if s.expect(':') != Complete {
				return
			}
			if value, state := s.value(); state != Complete || !yield(key, value) {
				return
			}
		}
	}
}

// Find returns the value of the first member that [Members] yields with the key,
// or nil if it is missing or null. It suits a look into each of very many objects.
func Find(data []byte, key string) []byte {
	for k, value := range Members(data) {
		if string(k) == key && string(value) != "null" {
			return value
		}
	}
	return nil
}

// Ends reports whether data holds the end of the value that it starts with. It
// is several times quicker than Scan.
func Ends(data []byte) bool {
	s := scanner{data: data}
	s.skipSpace()
	return s.skipValue()
}

// Len returns the number of members.
func (o Object) Len() int { return o.count }

// All yields the members in order.
func (o Object) All() iter.Seq[Member] {
	return func(yield func(Member) bool) {
		for _, m := range o.indexed {
			if !yield(m) {
				return
			}
		}
		s := scanner{data: o.rest}
		s.members(func(m Member, _ int) bool { return yield(m) })
	}
}

// Raw returns a member's value, or nil if it is missing or null. The last of
// several equal keys counts, as in encoding/json.
func (o Object) Raw(key string) (value []byte) {
	for i := range o.indexed {
		if string(o.indexed[i].Key) == key {
			value = o.indexed[i].Value
		}
	}
	if o.escaped > 0 || o.rest != nil && bytes.Contains(o.rest, []byte(key)) {
		for m := range o.All() {
			if string(m.Key) == key {
				value = m.Value
			}
		}
	}
	if string(value) == "null" {
		return nil
	}
	return value
}

// Text returns a member's value as [Text] does.
func (o Object) Text(key string) string { return Text(o.Raw(key)) }

// Text returns a string decoded, a number or boolean as written, and anything else as "".
func Text(value []byte) string {
	if len(value) == 0 || value[0] == '{' || value[0] == '[' || string(value) == "null" {
		return ""
	}
	if value[0] == '"' {
		return string(unquote(value))
	}
	return string(value)
}

// Object returns the members of a member that is an object.
func (o Object) Object(key string) Object {
	object, _ := Scan(o.Raw(key))
	return object
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') >= 0 {
		var text string
		if json.Unmarshal(quoted, &text) == nil {
			return []byte(text)
		}
	}
	return quoted[1 : len(quoted)-1]
}

type scanner struct {
	data []byte
	at   int
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

func (s *scanner) skipSpace() {
	for s.at < len(s.data) && isSpace(s.data[s.at]) {
		s.at++
	}
}

// expect consumes c if it comes next, and then returns Complete.
func (s *scanner) expect(c byte) State {
	s.skipSpace()
	switch {
	case s.at == len(s.data):
		return Partial
	case s.data[s.at] != c:
		return Invalid
	}
	s.at++
	return Complete
}

// members yields each member and where it starts, from the first key to the
// object's end.
func (s *scanner) members(yield func(m Member, start int) bool) State {
	for {
		if state := s.expect('"'); state != Complete {
			return state
		}
		start := s.at - 1
		if !s.skipString() {
			return Partial
		}
		m := Member{Key: unquote(s.data[start:s.at])}
		state := s.expect(':')
		if state == Complete {
			m.Value, state = s.value()
		}
		if !yield(m, start) || state != Complete {
			return state
		}
		if s.expect(',') != Complete {
			return s.expect('}')
		}
	}
}

// value returns the next value, or nil unless the state is Complete.
func (s *scanner) value() ([]byte, State) {
	s.skipSpace()
	start := s.at
	switch {
	case !s.skipValue():
		return nil, Partial
	case start == s.at:
		return nil, Invalid
	}
	return s.data[start:s.at], Complete
}

// skipString moves past the quote that ends the string it is in.
func (s *scanner) skipString() bool {
	for {
		i := bytes.IndexByte(s.data[s.at:], '"')
		if i < 0 {
			return false
		}
		s.at += i + 1
		backslashes := 0
		for s.data[s.at-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return true
		}
	}
}

// skipValue moves past one value, and reports whether the input holds its end.
func (s *scanner) skipValue() bool {
	for depth := 0; s.at < len(s.data); {
		c := s.data[s.at]
		if depth == 0 && (c == ',' || c == '}' || c == ']' || isSpace(c)) {
			return true
		}
		s.at++
		switch c {
		case '"':
			if !s.skipString() {
				return false
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		default:
			continue
		}
		if depth == 0 {
			return true
		}
	}
	return false
}
