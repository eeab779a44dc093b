// Package scenario names some ways in which the fake can misbehave.
package scenario

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// A Scenario is a set of rules for the fake.
type Scenario struct {
	Name, About string
	apply       func(*gcptest.Server)
}

// All returns the scenarios.
func All() []Scenario {
	return []Scenario{
		{"healthy", "every operation succeeds after 1 s", func(*gcptest.Server) {}},
		{"slow", "every operation takes 30 s", func(s *gcptest.Server) {
			s.Plan(gcptest.Match{}, gcptest.Outcome{Duration: 30 * time.Second})
		}},
		{"stockout", "creating a disk or an instance is accepted, and fails 2 s later", func(s *gcptest.Server) {
			for _, action := range []string{"disks.insert", "instances.insert"} {
				s.Plan(gcptest.Match{Service: gcptest.Compute, Action: action},
					gcptest.Outcome{Duration: 2 * time.Second, Failure: &gcptest.Failure{Code: gcptest.Stockout}})
			}
		}},
		{"failed-cluster", "creating a GKE cluster fails after 2 s, and leaves it in ERROR", func(s *gcptest.Server) {
			s.Plan(gcptest.Match{Action: "clusters.create"},
				gcptest.Outcome{Duration: 2 * time.Second, Failure: &gcptest.Failure{Code: "RESOURCE_EXHAUSTED", KeepResource: true}})
		}},
		{"quota", "each bucket admits 5 requests in 10 s", func(s *gcptest.Server) {
			s.SetQuota(gcptest.Match{}, gcptest.Quota{Limit: 5, Window: 10 * time.Second})
		}},
		{"poll-quota", "the first poll about each resource gets a quota refusal", func(s *gcptest.Server) {
			polled := map[string]bool{}
			s.InjectFunc(func(r gcptest.Request) *gcptest.Fault {
				if r.Class != gcptest.Poll || polled[r.Resource] {
					return nil
				}
				polled[r.Resource] = true
				return &gcptest.Fault{Kind: gcptest.RateLimit}
			})
		}},
		{"flaky", "every other request gets a 503, starting with the first", func(s *gcptest.Server) {
			fail := false
			s.InjectFunc(func(gcptest.Request) *gcptest.Fault {
				if fail = !fail; fail {
					return &gcptest.Fault{}
				}
				return nil
			})
		}},
		{"lag", "a new project, API, service account, key or policy takes 20 s to spread", func(s *gcptest.Server) {
			s.SetLag(gcptest.Match{}, 20*time.Second)
		}},
	}
}

// New returns a fake that plays the named scenarios. Where they disagree, the last wins.
func New(names ...string) (*gcptest.Server, error) {
	server, all := &gcptest.Server{DisableLog: true}, All()
	for _, name := range names {
		i := slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name })
		if i < 0 {
			var known []string
			for _, s := range all {
				known = append(known, s.Name)
			}
			return nil, fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(known, ", "))
		}
		all[i].apply(server)
	}
	return server, nil
}
