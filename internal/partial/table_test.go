package partial

import (
	"slices"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// One line could hide another, as a key does beside a map's "*".
func TestEveryPlaceInTheTablesIsSearched(t *testing.T) {
	values := map[kind]struct{ bad, good string }{
		count:   {`"2"`, `"0"`},
		status:  {`{"code":5}`, `{"message":"fine"}`},
		failure: {`{"message":"m"}`, `{"code":0}`},
	}
	for line := range strings.Lines(generated + unpublished) {
		fields := strings.Fields(line)
		if len(fields) == 0 || fields[0] == "#" {
			continue
		}
		value := values[kind(fields[1])]
		for body, want := range map[string]int{value.bad: 1, value.good: 0} {
			for _, step := range slices.Backward(strings.Split(fields[0], ".")) {
				if step == eachElement {
					body = "[" + body + "]"
				} else {
					body = `{"` + step + `":` + body + "}"
				}
			}
			doc, _ := jsonscan.Scan([]byte(body))
			if got := slices.Collect(Failures(doc)); len(got) != want {
				t.Errorf("%s has the failures %q, want %d", body, got, want)
			}
		}
	}
}
