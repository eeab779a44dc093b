package main

import (
	"cmp"
	"math"
	"strings"
	"testing"
	"time"
)

func TestRatesAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[float64][]string{
		20: {"20/s", "20 / s", "20/sec", "20/S", " 20/Second\r", "20 per second", "2000/100s", "2000 / 100 seconds", "10/0.5s", "2e1/s",
			"20qps", "20 QPS", "20rps", "20 req/s", "20r/s", "20 requests per second", "20 calls a second", "20 every 1s"},
		10:  {"600/m", "600/min", "600/minute", "600/MIN", "3000/5m", "600rpm", "600 qpm", "600 queries/min"},
		0.5: {"1800/h", "1800/hour", "1800/hr", "0.5/s", ".5/s", "1800 an hour", "43200/day"},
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
		"write 1500/m or 1.500/m":     {"1,500 rpm"},
		"write 0.5/s":                 {"0,5/s"},
		"write 0.125/s":               {"0,125/s"},
		"write 12.5/s":                {"12,5/s"},
		"as in 20/s":                  {"", "20", "20/", "/s", "20/ms", "20/month", "qps", "0qps", "20qps/s", "20 mbps", "20/0s", "20/-1s", "-20/s", "1 500/min", "1,000,000/h", "20/s/s", "20/100"},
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
		"1d": 24 * time.Hour, "1.5 Days": 36 * time.Hour, "1w": 168 * time.Hour, "1d12h": 36 * time.Hour, ".5s": time.Second / 2, "1µs": time.Microsecond,
		"1h 30m": 90 * time.Minute, "1 hour, 30 minutes": 90 * time.Minute, "1 hr and 30 min": 90 * time.Minute, "1h30min": 90 * time.Minute,
	} {
		var got durationFlag
		if err := got.Set(text); err != nil || time.Duration(got) != want {
			t.Errorf("%q: got %v and %v, want %v", text, &got, err, want)
		}
	}
	for text, want := range map[string]string{
		"10": "10s for seconds, or 10m for minutes", "min": "such as 90s", "1,5h": "such as 90s", "1:30": "such as 90s", "": "such as 90s",
		"1h 30": "such as 90s", "1h -30m": "such as 90s", "1 month": "such as 90s", "1h and": "such as 90s", "1 000s": "such as 90s", "999999d": "290 years",
	} {
		if err := new(durationFlag).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestValuesWithSpacesNeedNoQuotes(t *testing.T) {
	for typed, want := range map[string]string{
		"run --follow 1h 30m -- tofu":                     "run|--follow|1h 30m|--|tofu",
		"run --strict --max-delay=5 min tofu apply":       "run|--strict|--max-delay=5 min|tofu|apply",
		"run --rate 20 per second --follow 1 day -- tofu": "run|--rate|20 per second|--follow|1 day|--|tofu",
		"wait report.json --timeout 1h 30m 123":           "wait|report.json|--timeout|1h 30m|123",
		"run --follow 0 w":                                "",
		"run --follow 1h 7z x":                            "",
		"run --report --follow 1h 30m":                    "",
		"run tool --follow 1h 30m":                        "",
		"run -- tool --follow 1h 30m":                     "",
		"run --follow":                                    "",
		"":                                                "",
	} {
		args := strings.Fields(typed)
		if got := strings.Join(joinSpacedValues(newRoot(nil), args), "|"); got != cmp.Or(want, strings.Join(args, "|")) {
			t.Errorf("%q became %q", typed, got)
		}
	}
}
