package main

import (
	"math"
	"testing"
	"time"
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

// FuzzDuration holds that a duration is never negative, and that Go's own form keeps its meaning.
func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"0", "1h 30m", "1d", "1.5h", "1.s", "+5m", "2562047h", "9999999999d", "-1s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var d durationFlag
		if err := d.Set(text); err != nil {
			return
		}
		want, err := time.ParseDuration(text)
		if d < 0 || err == nil && (time.Duration(d)-want).Abs() > time.Millisecond {
			t.Errorf("%q was taken for %v", text, &d)
		}
	})
}
