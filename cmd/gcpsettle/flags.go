package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A rateFlag is a number of requests a second, or zero if it was not given.
type rateFlag float64

const day = 24 * time.Hour

var units = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
	"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
}

const number = `\d+(?:\.\d*)?|\.\d+`

var (
	// ratePeriod may leave out the number, though Google states some quotas for 100 seconds.
	ratePeriod = regexp.MustCompile(`^(` + number + `)?\s*([a-z]+)$`)
	// rateLetters is the end of "20qps" or "600 rpm".
	rateLetters = regexp.MustCompile(`\s*[qr]p([smhd])$`)
	// rateWords is the middle of "20 req/s" or "600 calls a minute".
	rateWords = regexp.MustCompile(`\s*(?:r|reqs?|requests?|calls?|query|queries)?(?:\s*/|\s(?:per|an?|every)\s)`)
	// durationPart is one number and its unit, and what leads to the next.
	durationPart = regexp.MustCompile(`^(` + number + `)\s*(\pL+)(,?\s+(?:and\s+)?)?`)
)

// lengthOf returns so many units in nanoseconds, or zero if there is no such unit.
func lengthOf(count, unit string) float64 {
	n, _ := strconv.ParseFloat(count, 64) // It matches number, so at worst it is infinite.
	return n * float64(units[unit])
}

func (r *rateFlag) Set(text string) error {
	const form = "give a number above zero and a unit, as in 20/s, 600/m, 1000/h or 2000/100s"
	text = rateLetters.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "/$1")
	count, period, _ := strings.Cut(rateWords.ReplaceAllString(text, "/"), "/")
	parts := ratePeriod.FindStringSubmatch(strings.TrimSpace(period))
	if parts == nil || units[parts[2]] < time.Second {
		return errors.New(form)
	}
	count = strings.TrimSpace(count)
	if whole, fraction, _ := strings.Cut(count, ","); isDigits(whole) && isDigits(fraction) {
		unit := parts[1] + parts[2]
		if len(fraction) != 3 || whole == "0" { // it cannot be marking thousands
			return fmt.Errorf("use a point for a fraction; write %s.%s/%s", whole, fraction, unit)
		}
		return fmt.Errorf("a comma can mean two things; write %[1]s%[2]s/%[3]s or %[1]s.%[2]s/%[3]s", whole, fraction, unit)
	}
	n, err := strconv.ParseFloat(count, 64)
	perSecond := n / (lengthOf(cmp.Or(parts[1], "1"), parts[2]) / float64(time.Second)) // infinite for a length of zero
	if err != nil || !(perSecond > 0) || math.IsInf(perSecond, 0) {
		return errors.New(form)
	}
	*r = rateFlag(perSecond)
	return nil
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func (r *rateFlag) String() string {
	if *r == 0 {
		return ""
	}
	return fmt.Sprintf("%g/s", float64(*r))
}

func (*rateFlag) Type() string { return "N/UNIT" }

// A durationFlag is a duration that is not negative.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	text = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "+")
	if text == "0" {
		text = "0s"
	}
	if isDigits(text) {
		return fmt.Errorf("give a duration with its unit: %[1]ss for seconds, or %[1]sm for minutes", text)
	}
	var total float64
	for more := true; more; more = text != "" {
		parts := durationPart.FindStringSubmatch(text)
		if parts == nil || units[parts[2]] == 0 {
			return errors.New("give a duration such as 90s, 10m, 1h30m or 2d")
		}
		total, text = total+lengthOf(parts[1], parts[2]), text[len(parts[0]):]
	}
	if total >= math.MaxInt64 {
		return errors.New("give a duration of under 290 years")
	}
	*d = durationFlag(math.Round(total))
	return nil
}

func (d *durationFlag) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (*durationFlag) Type() string { return "DURATION" }

// serverURL reads the value of a flag that names a stand-in for Google. It never
// repeats the value, which may hold a password.
func serverURL(flag, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("--%s takes an http or https URL with no user or query, such as http://127.0.0.1:%d", flag, defaultFakePort)
	}
	return u, nil
}
