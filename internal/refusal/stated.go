package refusal

import (
	"cmp"
	"regexp"
	"strconv"
)

// Stated is what a refusal tells a person of its quota, beyond what a [Verdict] needs.
type Stated struct {
	Name      string // as in a Quota, but of a cap on operations too
	Limit     int    // in the quota's own unit; 0 if not stated
	OtherUnit bool   // it counts tokens, bytes or cost, and not requests
	Global    bool   // it says that it counts all regions together
}

// costed is for Compute's filtered_list_cost_overhead.
var costed = regexp.MustCompile(`(?i)cost[ _]?overhead`)

// StatedIn reads the body of a refusal.
func StatedIn(body []byte) Stated {
	b := parseBody(body)
	quota, _ := quotaOf(&b)
	names, value := quota.Name+" "+b.metadata("quotametric"), b.metadata("quotalimitvalue")
	for _, d := range b.Details {
		for _, v := range d.Violations {
			names, value = names+" "+v.QuotaMetric, cmp.Or(value, string(v.QuotaValue))
		}
	}
	s := Stated{Name: quota.Name, OtherUnit: notRequests.MatchString(names) || costed.MatchString(names), Global: b.metadata("quotalocation") == "global"}
	if n, err := strconv.Atoi(value); err == nil && n > 0 {
		s.Limit = n
	}
	return s
}
