package ratelimit

import "time"

// earliest returns the earlier time, taking zero for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// latest returns the later time, taking zero for long ago.
func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// minuteOf returns the number of whole minutes from 1970 to t.
func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// A span is a stretch of time in which a quota refills. Like all times about a
// quota, its ends are times of sending, which takes the network out of them: a
// request sent at after is refused, and one sent at by is accepted.
type span struct{ after, by time.Time }

func (s span) width() time.Duration { return s.by.Sub(s.after) }

func (s span) middle() time.Time { return s.after.Add(s.width() / 2) }

func (s span) shift(d time.Duration) span { return span{s.after.Add(d), s.by.Add(d)} }

// meet returns what s and o have in common, which has a negative width if they
// lie apart.
func (s span) meet(o span) span { return span{latest(s.after, o.after), earliest(s.by, o.by)} }
