package gcptest

import (
	"net/http"
	"strings"
)

// LimitOperations refuses a matching write, with a 403 whose reason is
// CONCURRENT_OPERATIONS_QUOTA_EXCEEDED, while n operations with the same action
// are running in its project and region. The refusal gives the operation's type
// and location, but not n. Where several limits apply, the newest wins. Calling
// remove lifts it.
func (s *Server) LimitOperations(m Match, n int) (remove func()) {
	return addRule(s, &s.caps, &capRule{m, n})
}

type capRule struct {
	match Match
	limit int
}

type flightKey struct {
	place
	action string
}

func flightKeyOf(r *Request) flightKey {
	return flightKey{place{r.Service, r.Project, regionOf(r.Location)}, r.Action}
}

func (s *Server) checkInFlight(c *call) (rep reply, refused bool) {
	for _, rule := range s.caps {
		if !rule.match.matches(&c.Request) {
			continue
		}
		if s.ledger.running[flightKeyOf(&c.Request)] < rule.limit {
			break
		}
		host, region, metric := string(c.Service)+".googleapis.com", regionOf(c.Location), "regional"
		if region == "global" {
			metric = "global"
		}
		return rateError(http.StatusForbidden, "Rate Limit Exceeded").with(
			"PERMISSION_DENIED", host, "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", map[string]string{
				"containerType": "PROJECT",
				"containerId":   numberOf(c.Project),
				"quotaMetric":   host + "/" + metric + "_concurrent_operations",
				"quotaLimit":    capitalise(metric) + "ConcurrentOperationsPerProjectOperationType",
				"operationType": strings.ReplaceAll(c.Action, ".", "_"),
				"location":      region,
			}).refusal(), true
	}
	return reply{}, false
}
