package main

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

func TestRatesAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[float64][]string{
		20:  {"20/s", "20 / s", "20/sec", "20/S", " 20/Second\r", "20 per second", "2000/100s", "2000 / 100 seconds", "10/0.5s", "2e1/s"},
		10:  {"600/m", "600/min", "600/minute", "600/MIN", "3000/5m"},
		0.5: {"1800/h", "1800/hour", "1800/hr", "0.5/s", ".5/s"},
	} {
		for _, text := range texts {
			var got rateFlag
			if err := got.Set(text); err != nil || math.Abs(float64(got)-want) > 1e-9 {
				t.Errorf("%q: got %v and %v, want %v", text, float64(got), err, want)
			}
		}
	}
	for want, texts := range map[string][]string{
		"write 1500/min or 1.500/min": {"1,500/min", "1,500 / min"},
		"write 0.5/s":                 {"0,5/s"},
		"write 0.125/s":               {"0,125/s"},
		"write 12.5/s":                {"12,5/s"},
		"as in 20/s":                  {"", "20", "20/", "/s", "20/ms", "20/day", "20/0s", "20/-1s", "-20/s", "1 500/min", "1,000,000/h", "20/s/s", "20/100"},
	} {
		for _, text := range texts {
			if err := new(rateFlag).Set(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", text, err, want)
			}
		}
	}
}

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "500ms": time.Second / 2, "1.5h": 90 * time.Minute,
		"5min": 5 * time.Minute, "5 minutes": 5 * time.Minute, "2H": 2 * time.Hour, " 30 sec\r": 30 * time.Second,
	} {
		var got durationFlag
		if err := got.Set(text); err != nil || time.Duration(got) != want {
			t.Errorf("%q: got %v and %v, want %v", text, &got, err, want)
		}
	}
	for text, want := range map[string]string{"10": "10s for seconds, or 10m for minutes", "min": "such as 90s", "1,5h": "such as 90s", "1:30": "such as 90s", "": "such as 90s"} {
		if err := new(durationFlag).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestLinksAndTokensAsPeoplePasteThem(t *testing.T) {
	const link = "https://www.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/operations/operation-1"
	tokenOf := func(arg string) string {
		named, err := parseAll(new(opwatch.Watcher), []string{arg})
		if err != nil {
			t.Fatalf("%q: %v", arg, err)
		}
		return named[0].Token()
	}
	for _, plain := range []string{link, tokenOf(link)} {
		for _, form := range []string{`"X"`, `'X'`, "X/", `"X/",`, `"X"/`, "“X”", "`X`", "<X>", " X\r\n", "\ufeffX"} {
			if pasted := strings.Replace(form, "X", plain, 1); tokenOf(pasted) != tokenOf(plain) {
				t.Errorf("%q names another operation", pasted)
			}
		}
	}
	if tokenOf(link+"/?quotaUser=a/") != tokenOf(link+"?quotaUser=a/") || tokenOf(link+"?quotaUser=a/") == tokenOf(link+"?quotaUser=a") {
		t.Error("a slash is dropped from the path, and only from the path")
	}
}
