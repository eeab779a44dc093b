package ratelimit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

type caller struct{ subject, user string }

func (c caller) Subject() string { return c.subject }
func (c caller) User() string    { return c.user }

// about returns a request of a method on a subject, by one user.
func about(m, subject string) ratelimit.Request {
	return ratelimit.Request{Key: reads, Method: method(m), Caller: caller{subject, "ann"}}
}

func byBob(r ratelimit.Request) ratelimit.Request {
	r.Caller = caller{r.Caller.Subject(), "bob"}
	return r
}

func TestWhoIsHeld(t *testing.T) {
	// After its hint, the probe is kept for a second for the refused call.
	const hint, held, trial = 10 * second, 11 * second, 3 * second
	type requests = []ratelimit.Request
	named, perUser := ratelimit.Refusal{Quota: "q"}, ratelimit.Refusal{Shared: true, PerUser: true}
	one, two := requests{about("get", "a")}, requests{about("get", "a"), about("list", "b")}
	for name, c := range map[string]struct {
		why     ratelimit.Refusal
		refused requests
		next    ratelimit.Request
		want    time.Duration
	}{
		"anyone, by a main group":                  {bare, one, byBob(about("list", "b")), held},
		"the user, by a limit for each":            {perUser, one, about("list", "b"), held},
		"no other user":                            {perUser, one, byBob(about("get", "a")), 0},
		"the refused subject":                      {named, one, about("get", "a"), held},
		"no other subject at first":                {named, one, about("get", "b"), 0},
		"each of two refused subjects":             {named, two, about("list", "b"), held},
		"then a new subject, until it has a trial": {named, two, about("get", "c"), trial},
		"never a method that has not drawn it":     {named, two, about("delete", "a"), 0},
	} {
		bubble(t, name, func(t *testing.T) {
			l := ratelimit.New()
			for _, r := range c.refused {
				refuse(t, l, r, hold(c.why, hint))
			}
			if d := waitFor(t, l, c.next); d.Round(second) != c.want {
				t.Errorf("waited %v, want %v", d, c.want)
			}
		})
	}
}

func TestASubjectThatPassesIsExemptUntilItIsRefused(t *testing.T) {
	bubble(t, "one subject", func(t *testing.T) {
		l, why := ratelimit.New(), hold(ratelimit.Refusal{Quota: "q"}, 14*second)
		refuse(t, l, about("get", "a"), why)
		refuse(t, l, about("get", "b"), why)
		waitFor(t, l, about("get", "c"))
		for range 10 {
			if d := waitFor(t, l, about("get", "c")); d > ms {
				t.Fatalf("after its trial it waited %v", d)
			}
		}
		refuse(t, l, about("get", "c"), why)
		if d := waitFor(t, l, about("get", "c")); d < 10*second {
			t.Errorf("after its refusal it waited only %v", d)
		}
	})
	bubble(t, "a thousand, which do not wait for one trial each", func(t *testing.T) {
		l, why := ratelimit.New(), hold(ratelimit.Refusal{Quota: "q"}, minute)
		refuse(t, l, about("get", "a"), why)
		refuse(t, l, about("get", "b"), why)
		for i := range 1000 {
			waitFor(t, l, about("get", fmt.Sprint(i)))
		}
		if sinceEpoch() > 4*second {
			t.Errorf("they took %v", sinceEpoch())
		}
	})
}

func TestNoCallFailsUntriedOnAGuess(t *testing.T) {
	for name, c := range map[string]struct {
		why     ratelimit.Refusal
		resend  bool
		granted bool
	}{
		"a quota on a subject":         {ratelimit.Refusal{Quota: "q"}, false, true},
		"a quota on a user":            {ratelimit.Refusal{Shared: true, PerUser: true}, false, true},
		"but a main group is no guess": {bare, false, false},
		"nor is its own refusal":       {ratelimit.Refusal{Quota: "q"}, true, false},
	} {
		bubble(t, name, func(t *testing.T) {
			l, r := ratelimit.New(), about("get", "a")
			if refused := refuse(t, l, r, hold(c.why, minute)); c.resend {
				r.Previous = refused
			}
			r.Deadline = time.Now().Add(20 * second)
			if _, err := l.Acquire(t.Context(), r); (err == nil) != c.granted || sinceEpoch() > 10*second {
				t.Errorf("got %v after %v", err, sinceEpoch())
			}
		})
	}
}
