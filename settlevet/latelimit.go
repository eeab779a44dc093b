package settlevet

import (
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// LateLimit reports a call with no deadline whose wait has a time limit. The call would
// do the waiting, and the limit would bound nothing.
var LateLimit = rule("latelimit", "report time limits that would no longer bound an operation under gcpsettle", checkLateLimit)

func checkLateLimit(c *checker) {
	for _, start := range c.wouldBlock("WaitLimit", "HandBackAfter") {
		if len(operations.Deadlines(start.Call)) > 0 {
			continue
		}
		for _, wait := range start.BlockingWaits() {
			if limit := c.Limit(wait); limit != nil {
				c.report(start.Call, "is outside the time limit of its wait (%s). Under gcpsettle that would not bound the operation: put the limit on the call's context, or give transport.WaitLimit the same length", c.where(limit))
				break
			}
		}
	}
}
