package report

import (
	"cmp"
	"slices"
	"time"
)

// A Time is a moment in milliseconds since 1970, or 0 for none. Its text is RFC 3339.
// A run has two for each operation, and a [time.Time] is three times the size.
type Time int64

// TimeOf returns t as a Time.
func TimeOf(t time.Time) Time { return Time(t.UnixMilli()) }

// UTC returns the moment.
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }

// MarshalText implements [encoding.TextMarshaler].
func (t Time) MarshalText() ([]byte, error) {
	return t.UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z"), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339, string(text))
	*t = TimeOf(parsed)
	return err
}

// A Period is when an operation ran.
type Period struct {
	Start Time `json:"start,omitempty"`
	End   Time `json:"end,omitempty"`
	// Approximate says that Google did not give the times. They are then when the
	// call was made and when its end was learned, by this machine's clock.
	Approximate bool `json:"approximate,omitempty"`
}

// A Slow operation is one of those that took longest.
type Slow struct {
	Service string  `json:"service"`
	Name    string  `json:"name"`
	Type    string  `json:"type,omitempty"`
	Target  string  `json:"target,omitempty"`
	Outcome Outcome `json:"outcome"`
	Period
	Seconds float64 `json:"seconds"`
}

const maxSlowest = 10

// Slowest returns the ten items that took longest, by the period of each, and the slowest first.
func Slowest[T any](items []T, period func(T) Period) (list []T) {
	took := func(item T) Time {
		p := period(item)
		return p.End - p.Start
	}
	for _, item := range items {
		if took(item) > 0 && (len(list) < maxSlowest || took(item) > took(list[maxSlowest-1])) {
			list = append(list, item)
			slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(took(b), took(a)) })
			list = list[:min(len(list), maxSlowest)]
		}
	}
	return list
}

func slowest(operations []Noted) (list []Slow) {
	for _, op := range Slowest(operations, func(op Noted) Period { return op.Period }) {
		list = append(list, Slow{op.Service, op.Name, op.Type, op.Target, op.Outcome, op.Period, float64(op.End-op.Start) / 1000})
	}
	return list
}

// A QuotaKind says what a quota limits.
type QuotaKind string

// The kinds of quota.
const (
	RateQuota      QuotaKind = "rate"       // Google's, on calls or their size in a period
	OperationQuota QuotaKind = "operations" // Google's, on operations that run at once
	FixedRate      QuotaKind = "fixed"      // the user's own
)

// A Quota is one that has held calls. What Google has not said of it is empty.
type Quota struct {
	Kind    QuotaKind `json:"kind"`
	Name    string    `json:"name,omitempty"`
	Service string    `json:"service"`
	Project string    `json:"project,omitempty"`
	Region  string    `json:"region"`
	// Class is "read" or "write", or empty if it has held both.
	Class         string  `json:"class,omitempty"`
	Limit         int     `json:"limit,omitempty"`
	PeriodSeconds float64 `json:"periodSeconds,omitempty"`
	// Calls is how many it has held or refused.
	Calls int `json:"calls"`
	// WaitSeconds is for how long it held at least one.
	WaitSeconds float64 `json:"waitSeconds"`
	// PeakDemand is the most calls that the command made in one period, or in a minute
	// if there is none. It is 0 if the quota counts something other than calls.
	PeakDemand int `json:"peakDemand,omitempty"`
}

// A Cause says why a resource may be left behind.
type Cause string

// The causes. The last two apply only if the command has failed.
const (
	CreateFailed     Cause = "createFailed"
	DeleteFailed     Cause = "deleteFailed"
	SucceededUnseen  Cause = "succeededUnseen"
	ChangeUnfinished Cause = "unfinished"
)

// A Leftover is a resource that may be left behind.
type Leftover struct {
	Service string `json:"service"`
	Target  string `json:"target"`
	Cause   Cause  `json:"cause"`
	// Type and Operation are the type and the name of the operation that left it.
	Type      string `json:"type,omitempty"`
	Operation string `json:"operation,omitempty"`
	// Exists says that it was read at the end of the run, and State is what it then reported.
	Exists bool   `json:"exists,omitempty"`
	State  string `json:"state,omitempty"`
}
