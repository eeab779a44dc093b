package refill

import (
	"time"

	"github.com/gcpsettle/gcpsettle/internal/moment"
)

// A Span is a stretch of time in which a quota refills. Like all times about a
// quota, its ends are times of sending, which takes the network out of them: a
// request sent at After is refused, and one sent at By is accepted.
type Span struct{ After, By time.Time }

func (s Span) width() time.Duration { return s.By.Sub(s.After) }

func (s Span) middle() time.Time { return s.After.Add(s.width() / 2) }

func (s Span) shift(d time.Duration) Span { return Span{s.After.Add(d), s.By.Add(d)} }

// meet returns what s and o have in common, which has a negative width if they
// lie apart.
func (s Span) meet(o Span) Span {
	return Span{moment.Latest(s.After, o.After), moment.Earliest(s.By, o.By)}
}
