package jsonscan_test

import (
	"fmt"
	"testing"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

func TestMembersReadsAsFarAsTheObjectGoes(t *testing.T) {
	for data, want := range map[string]string{
		` { "a" : 1 , "b" : {"c":"}"} } "d":2`: `a=1 b={"c":"}"} `,
		`{"":null,"\"":[]}`:                    `=null \"=[] `,
		`{"a":1,"b":[2`:                        `a=1 `,
		`{"a":1,"b`:                            `a=1 `,
		`{"a" 1}`:                              ``,
		`{}`:                                   ``,
		`["a",1]`:                              ``,
		``:                                     ``,
	} {
		var got string
		for key, value := range jsonscan.Members([]byte(data)) {
			got += fmt.Sprintf("%s=%s ", key, value)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", data, got, want)
		}
	}
}

func TestFindAllocatesNothing(t *testing.T) {
	data := []byte(`{"\n":0,"a":{"b":1},"b":null,"c":"x"}`)
	allocations := testing.AllocsPerRun(10, func() {
		if jsonscan.Find(data, "b") != nil || string(jsonscan.Find(data, "c")) != `"x"` {
			t.Error("found the wrong member")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
