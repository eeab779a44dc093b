package main

import (
	"math"
	"testing"
)

// FuzzRate holds that a rate which is accepted can be used: zero would mean no limit at all.
func FuzzRate(f *testing.F) {
	for _, seed := range []string{"20/s", "600/m", "0.5/h", "0/s", "NaN/s", "1e400/s", "5e-324/h", "20"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var r rateFlag
		if err := r.Set(text); err == nil && (!(r > 0) || math.IsInf(float64(r), 0)) {
			t.Errorf("%q was taken for %v a second", text, float64(r))
		}
	})
}
