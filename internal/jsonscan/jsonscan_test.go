package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// FuzzScan holds that Scan agrees with encoding/json on every valid object, and
// takes none of its proper prefixes for a whole one.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` { "a" : 1 , "b":[{"c":"}\""}], "\u0064one":true,"e":"\\","a":null,"f":-1e3} `, `{"a":}`, `{"a" 1}`, `{,}`, `[1]`, `{"a":1,}`,
		`{"a":1,` + strings.Repeat(`"k":0,`, 300) + `"a":2,"z":{}}`, `{` + strings.Repeat(`"k":0,`, 300) + `"\u0064one":true}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		object, state := jsonscan.Scan(data)
		var want map[string]json.RawMessage
		if !utf8.Valid(data) || json.Unmarshal(data, &want) != nil || want == nil || bytes.Count(data, []byte(`\`)) > 256 {
			return
		}
		if state != jsonscan.Complete || object.Len() < len(want) {
			t.Fatalf("state %d with %d members", state, object.Len())
		}
		for key, value := range want {
			var text string
			if got := object.Raw(key); !bytes.Equal(got, value) && (got != nil || string(value) != "null") {
				t.Errorf("%q is %s, want %s", key, got, value)
			} else if json.Unmarshal(value, &text) == nil && object.Text(key) != text {
				t.Errorf("%q reads %q, want %q", key, object.Text(key), text)
			}
		}
		var progress jsonscan.Progress
		for end := range min(bytes.LastIndexByte(data, '}')+1, 500) {
			if progress.Advance(data[:end]); progress.Over() {
				t.Errorf("%q is over", data[:end])
			}
			if _, state := jsonscan.Scan(data[:end]); state != jsonscan.Partial {
				t.Errorf("%q has state %d", data[:end], state)
			}
		}
		if progress.Advance(data); !progress.Over() {
			t.Error("the whole object is not over")
		}
	})
}

func TestBadPunctuationIsInvalid(t *testing.T) {
	for _, text := range []string{`[`, `x`, `{"a":}`, `{"a" 1}`, `{,}`, `{"a":1,}`, `{"a":1 2}`, `{a:1}`} {
		if _, state := jsonscan.Scan([]byte(text)); state != jsonscan.Invalid {
			t.Errorf("%s has state %d", text, state)
		}
	}
}
