package rpc

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// These bound the work on a message, of which any part may or may not be a message itself.
const (
	maxDepth     = 12
	maxCanonical = 256 << 10
)

// A field is one of a message's, with its tag.
type field struct {
	number  protowire.Number
	text    []byte
	isEntry bool // it looks like one of a map's
}

// canonical returns a message without one field, and with each map in order. A client
// writes a map's entries in any order, so two tries of one call can differ.
func canonical(message []byte, skipped protowire.Number, depth int) []byte {
	if depth == 0 || len(message) > maxCanonical {
		return message
	}
	var fields []field
	size := 0
	for number, text := range fieldsIn(message) {
		size += len(text)
		f := field{number: number, text: text}
		if _, kind, n := protowire.ConsumeTag(text); kind == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(text[n:])
			f.text, f.isEntry = protowire.AppendBytes(slices.Clip(text[:n]), canonical(content, 0, depth-1)), isEntry(content)
		}
		if number != skipped {
			fields = append(fields, f)
		}
	}
	if size != len(message) {
		return message // it is text, or other bytes
	}
	var out []byte
	for len(fields) > 0 {
		n := 1
		for n < len(fields) && fields[0].isEntry && fields[n].isEntry && fields[n].number == fields[0].number {
			n++
		}
		slices.SortFunc(fields[:n], func(a, b field) int { return bytes.Compare(a.text, b.text) })
		for _, f := range fields[:n] {
			out = append(out, f.text...)
		}
		fields = fields[n:]
	}
	return out
}

// isEntry reports whether a message is just a key and a value.
func isEntry(message []byte) bool {
	var numbers []protowire.Number
	for number := range fieldsIn(message) {
		numbers = append(numbers, number)
	}
	return slices.Equal(numbers, []protowire.Number{1, 2})
}
