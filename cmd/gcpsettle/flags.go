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

// units gives the spelling that package time reads.
var units = map[string]string{
	"s": "s", "sec": "s", "secs": "s", "second": "s", "seconds": "s",
	"m": "m", "min": "m", "mins": "m", "minute": "m", "minutes": "m",
	"h": "h", "hr": "h", "hrs": "h", "hour": "h", "hours": "h",
}

// lengthOfTime has one unit. A rate may leave out the number, though Google states some quotas for 100 seconds.
var lengthOfTime = regexp.MustCompile(`^(\d+(?:\.\d+)?)?\s*([a-z]+)$`)

func (r *rateFlag) Set(text string) error {
	const form = "give a number above zero and a unit, as in 20/s, 600/m, 1000/h or 2000/100s"
	count, period, _ := strings.Cut(strings.Replace(strings.ToLower(text), " per ", "/", 1), "/")
	parts := lengthOfTime.FindStringSubmatch(strings.TrimSpace(period))
	if parts == nil || units[parts[2]] == "" {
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
	length, _ := time.ParseDuration(cmp.Or(parts[1], "1") + units[parts[2]])
	perSecond := n / length.Seconds() // infinite for a bad length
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
	text = strings.ToLower(strings.TrimSpace(text))
	if parts := lengthOfTime.FindStringSubmatch(text); parts != nil && units[parts[2]] != "" {
		text = parts[1] + units[parts[2]]
	}
	value, err := time.ParseDuration(text)
	if err != nil && isDigits(text) {
		return fmt.Errorf("give a duration with its unit: %[1]ss for seconds, or %[1]sm for minutes", text)
	}
	if err != nil || value < 0 {
		return errors.New("give a duration such as 90s, 10m or 2h")
	}
	*d = durationFlag(value)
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
