// Package jsonscan splits a JSON object into its top-level members without
// decoding them. Unlike encoding/json it can read the start of a document that
// has not all arrived, and it matches keys exactly.
package jsonscan

import (
	"bytes"
	"encoding/json"
)

// An Object lists top-level members in order. They point into the scanned bytes.
type Object []Member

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
// object's own punctuation, and only the nesting of its values.
func Scan(data []byte) (Object, State) {
	s := scanner{data: data}
	if state := s.expect('{'); state != Complete {
		return nil, state
	}
	if s.expect('}') == Complete {
		return nil, Complete
	}
	object := make(Object, 0, 16)
	for {
		if state := s.expect('"'); state != Complete {
			return object, state
		}
		start := s.at - 1
		if !s.skipString() {
			return object, Partial
		}
		object = append(object, Member{Key: unquote(data[start:s.at])})
		if state := s.expect(':'); state != Complete {
			return object, state
		}
		s.skipSpace()
		start = s.at
		if !s.skipValue() {
			return object, Partial
		}
		if start == s.at {
			return object, Invalid
		}
		object[len(object)-1].Value = data[start:s.at]
		if s.expect(',') != Complete {
			return object, s.expect('}')
		}
	}
}

// Ends reports whether data holds the end of the value that it starts with. It
// is several times quicker than Scan.
func Ends(data []byte) bool {
	s := scanner{data: data}
	s.skipSpace()
	return s.skipValue()
}

// Raw returns a member's value, or nil if it is missing or null. The last of
// several equal keys counts, as in encoding/json.
func (o Object) Raw(key string) []byte {
	for i := len(o) - 1; i >= 0; i-- {
		if string(o[i].Key) == key {
			if string(o[i].Value) == "null" {
				return nil
			}
			return o[i].Value
		}
	}
	return nil
}

// Text returns a string member decoded, a number or boolean as written, and
// anything else as "".
func (o Object) Text(key string) string {
	value := o.Raw(key)
	if len(value) == 0 || value[0] == '{' || value[0] == '[' {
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
	var text string
	if bytes.IndexByte(quoted, '\\') >= 0 && json.Unmarshal(quoted, &text) == nil {
		return []byte(text)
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
