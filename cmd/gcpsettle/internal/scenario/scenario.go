// Package scenario names some ways in which the fake can misbehave.
package scenario

import (
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// A Scenario is a set of rules for the fake.
type Scenario struct {
	Name, About string
	start       func(*gcptest.Server) stop
}

// A stop withdraws a scenario's rules.
type stop = func()

// noRoom is a create that is accepted, and then meets a stockout.
var noRoom = gcptest.Outcome{Duration: 2 * time.Second, Failure: &gcptest.Failure{Code: gcptest.Stockout}}

// All returns the scenarios.
func All() []Scenario {
	return []Scenario{
		{"healthy", "every operation succeeds after 1 s", func(*gcptest.Server) stop { return func() {} }},
		{"slow", "every operation takes 30 s", func(s *gcptest.Server) stop {
			return s.Plan(gcptest.Match{}, gcptest.Outcome{Duration: 30 * time.Second})
		}},
		{"stockout", "creating a disk or an instance is accepted, and fails 2 s later", func(s *gcptest.Server) stop {
			stopDisks := s.Plan(gcptest.Match{Service: gcptest.Compute, Action: "disks.insert"}, noRoom)
			stopInstances := s.Plan(gcptest.Match{Service: gcptest.Compute, Action: "instances.insert"}, noRoom)
			return func() { stopDisks(); stopInstances() }
		}},
		{"stockout-once", "the first disk meets a stockout, and later ones succeed", func(s *gcptest.Server) stop {
			once := noRoom
			once.Times = 1
			return s.Plan(gcptest.Match{Service: gcptest.Compute, Action: "disks.insert"}, once)
		}},
		{"failed-firewall", "creating the first firewall rule fails after 2 s, as does each retry", func(s *gcptest.Server) stop {
			var doomed string
			return s.PlanFunc(func(r gcptest.Request) *gcptest.Outcome {
				if r.Action != "firewalls.insert" || doomed != "" && doomed != r.Resource {
					return nil
				}
				doomed = r.Resource
				return &gcptest.Outcome{Duration: 2 * time.Second, Failure: &gcptest.Failure{
					Code: "QUOTA_EXCEEDED", Message: "Quota 'FIREWALLS' exceeded. Limit: 100.0 globally.",
				}}
			})
		}},
		{"failed-cluster", "creating a GKE cluster fails after 2 s, and leaves it in ERROR", func(s *gcptest.Server) stop {
			return s.Plan(gcptest.Match{Action: "clusters.create"},
				gcptest.Outcome{Duration: 2 * time.Second, Failure: &gcptest.Failure{Code: "RESOURCE_EXHAUSTED", KeepResource: true}})
		}},
		{"failed-redis", "creating a Memorystore for Redis instance fails after 2 s", func(s *gcptest.Server) stop {
			return s.Plan(gcptest.Match{Service: gcptest.Redis, Action: "instances.create"},
				gcptest.Outcome{Duration: 2 * time.Second, Failure: &gcptest.Failure{Code: "RESOURCE_EXHAUSTED"}})
		}},
		{"quota", "each bucket admits 5 requests in 10 s", func(s *gcptest.Server) stop {
			return s.SetQuota(gcptest.Match{}, gcptest.Quota{Limit: 5, Window: 10 * time.Second})
		}},
		{"spent-quota", "Compute refuses every read for 130 s, from the first", func(s *gcptest.Server) stop {
			return s.Inject(gcptest.Match{Service: gcptest.Compute, Class: gcptest.Read},
				gcptest.Fault{Kind: gcptest.RateLimit, For: 130 * time.Second})
		}},
		{"iam-429", "the first request to IAM gets a 429", func(s *gcptest.Server) stop {
			return s.Inject(gcptest.Match{Service: "iam"}, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
		}},
		{"poll-quota", "the first poll about each resource gets a quota refusal", func(s *gcptest.Server) stop {
			polled := map[string]bool{}
			return s.InjectFunc(func(r gcptest.Request) *gcptest.Fault {
				if r.Class != gcptest.Poll || polled[r.Resource] {
					return nil
				}
				polled[r.Resource] = true
				return &gcptest.Fault{Kind: gcptest.RateLimit}
			})
		}},
		{"flaky", "every other request gets a 503, starting with the first", func(s *gcptest.Server) stop {
			fail := false
			return s.InjectFunc(func(gcptest.Request) *gcptest.Fault {
				fail = !fail
				if fail {
					return &gcptest.Fault{}
				}
				return nil
			})
		}},
		{"lag", "a new project, API, service account, key or policy takes 20 s to spread", func(s *gcptest.Server) stop {
			return s.SetLag(gcptest.Match{}, 20*time.Second)
		}},
	}
}
