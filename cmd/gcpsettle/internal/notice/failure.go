package notice

import (
	"sync"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/ttl"
)

// What keeps failures from burying the child's output.
const (
	failureRepeat     = time.Minute
	failuresPerMinute = 20
	failureMemory     = 24 * time.Hour
)

// Failures returns a function that prints a failed operation at once. One with the
// same cause and target as an earlier one is counted, and printed once a minute at most.
func (p *Printer) Failures() func(report.Operation) {
	type tally struct {
		count   int
		printed time.Time
	}
	var (
		mu      sync.Mutex
		tallies ttl.Map[report.Failure, tally]
		minute  time.Time // when the first of the lines was printed
		lines   int
	)
	return func(op report.Operation) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(minute) >= time.Minute {
			minute, lines = time.Now(), 0
		}
		failure := op.Failure()
		t, _ := tallies.Get(failure)
		t.count++
		switch {
		case time.Since(t.printed) < failureRepeat:
		case lines < failuresPerMinute:
			lines, t.printed = lines+1, time.Now()
			p.Print(op.FailureLine(t.count))
		case lines == failuresPerMinute:
			lines++
			p.Print("more operations are failing; the report at the end has them")
		}
		tallies.Put(failure, t, time.Now().Add(failureMemory))
	}
}
