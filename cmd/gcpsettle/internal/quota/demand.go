package quota

import (
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

const (
	// maxHistory is how many of the latest calls are kept for a quota that has yet to show itself.
	maxHistory = 1 << 16
	// maxStreams bounds those of one quota. A path that is in no API's form can make any number.
	maxStreams = 256
)

// A stream is the calls that any quota counts either all or none of.
type stream = unique.Handle[streamKey]

type streamKey struct {
	bucket ratelimit.Key
	method string
}

// streamOf gives a call the bucket that the library does.
func streamOf(call *apicall.Description) stream {
	key := streamKey{method: call.String(), bucket: ratelimit.Key{
		Service: call.Service, Project: call.ChargedProject(""), Region: apiurl.Region(call.Location), Class: ratelimit.Write,
	}}
	if call.Route.Read {
		key.bucket.Class = ratelimit.Read
	}
	if _, model, found := strings.Cut(call.URL.Path, "/models/"); found { // each has a quota of its own
		key.method += " " + model
	}
	return unique.Make(key)
}

// pollsIn stands for the polls that the library makes for a held call, which are no demand.
func pollsIn(bucket ratelimit.Key) stream { return unique.Make(streamKey{bucket: bucket}) }

// A history is the command's latest calls.
type history struct {
	origin time.Time // of the first
	calls  []arrival // a ring, once it is full
	oldest int
}

type arrival struct {
	stream stream
	at     time.Duration // after the origin
}

func (h *history) add(s stream, now time.Time) {
	if h.calls == nil {
		h.origin = now
	}
	call := arrival{s, now.Sub(h.origin)}
	if len(h.calls) < maxHistory {
		h.calls = append(h.calls, call)
		return
	}
	h.calls[h.oldest], h.oldest = call, (h.oldest+1)%maxHistory
}

// A demand finds the most calls that a quota counts in any one period. Google does not
// say which methods those are, so they are the ones that the quota has held.
type demand struct {
	streams []stream
	buckets []ratelimit.Key // all of whose streams count
	period  time.Duration
	peak    int

	recent []burst // within the last period
	count  int     // of their calls
}

// A burst is the calls of a thousandth of a period, which bounds a demand's memory.
type burst struct {
	at    time.Time
	calls int
}

func (d *demand) counts(s stream) bool {
	return slices.Contains(d.streams, s) || slices.Contains(d.buckets, s.Value().bucket)
}

func (d *demand) add(s stream, now time.Time) {
	if !d.counts(s) {
		return
	}
	for len(d.recent) > 0 && now.Sub(d.recent[0].at) >= d.period {
		d.count, d.recent = d.count-d.recent[0].calls, d.recent[1:]
	}
	if len(d.recent) == 0 || now.Sub(d.recent[len(d.recent)-1].at) >= d.period/1000 {
		d.recent = append(d.recent, burst{at: now})
	}
	d.recent[len(d.recent)-1].calls++
	d.count++
	d.peak = max(d.peak, d.count)
}

// cover adds a stream, or its whole bucket. If that or the period is news, it counts the past again.
func (d *demand) cover(s stream, wholeBucket bool, period time.Duration, past *history) {
	switch bucket := s.Value().bucket; {
	case wholeBucket && !slices.Contains(d.buckets, bucket):
		d.buckets = append(d.buckets, bucket)
	case !d.counts(s) && len(d.streams) < maxStreams:
		d.streams = append(d.streams, s)
	case period == d.period:
		return
	}
	if period != d.period {
		d.period, d.peak = period, 0
	}
	d.recent, d.count = nil, 0
	for i := range past.calls {
		call := past.calls[(past.oldest+i)%len(past.calls)]
		d.add(call.stream, past.origin.Add(call.at))
	}
}
