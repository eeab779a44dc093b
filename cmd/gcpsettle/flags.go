package main

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A rateFlag is a number of requests a second, or zero if it was not given.
type rateFlag float64

var rateUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "min": time.Minute, "h": time.Hour}

func (r *rateFlag) Set(text string) error {
	count, unit, _ := strings.Cut(text, "/")
	n, err := strconv.ParseFloat(count, 64)
	perSecond := n / rateUnits[unit].Seconds() // infinite for an unknown unit
	if err != nil || !(perSecond > 0) || math.IsInf(perSecond, 0) {
		return errors.New("give a number above zero and a unit, as in 20/s, 600/m or 1000/h")
	}
	*r = rateFlag(perSecond)
	return nil
}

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
	value, err := time.ParseDuration(text)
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
