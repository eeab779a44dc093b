package transport_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

func TestANewPoolIsFoundWithoutItsLink(t *testing.T) {
	for _, link := range []string{"", "https://container.googleapis.com/v1/" + clusterName} {
		synctest.Test(t, func(t *testing.T) {
			base := play(ok(`{"name":"operation-1","operationType":"CREATE_NODE_POOL","status":"DONE","targetLink":"`+link+`"}`), ok(`{"status":"ERROR"}`))
			wantText(t, post(t.Context(), transport.New(base), poolsURL, poolBody).text(), poolName+" is not ready")
		})
	}
}

func TestReadiness(t *testing.T) {
	const groupName = "projects/p/zones/us-central1-a/instanceGroupManagers/g"
	const resize = computeRoot + "/zones/us-central1-a/instanceGroupManagers/g/resize?size=3"
	groups := transport.WithReadiness(opwatch.InstanceGroupReadiness())
	late := gcptest.Outcome{Unready: 10 * time.Minute}
	for _, c := range []struct {
		name, url, body string
		opt             transport.CallOption
		outcome         gcptest.Outcome
		read            *gcptest.Fault
		waits           bool
		fails, warns    string
	}{
		{name: "ERROR is a failure", url: poolsURL, body: poolBody, outcome: gcptest.Outcome{State: "ERROR"}, fails: "ERROR"},
		{name: "RUNNING_WITH_ERROR is a warning", url: poolsURL, body: poolBody, outcome: gcptest.Outcome{State: "RUNNING_WITH_ERROR"}, warns: "RUNNING_WITH_ERROR"},
		{name: "an operation's own warning is no failure", url: poolsURL, body: poolBody,
			outcome: gcptest.Outcome{Warnings: []gcptest.Warning{{Message: "m"}}}, warns: ": m"},
		{name: "a forbidden read is a warning", url: poolsURL, body: poolBody, outcome: late, read: &gcptest.Fault{Status: 403}, warns: "READINESS_UNCHECKED"},
		{name: "a pool that is gone is a failure", url: poolsURL, body: poolBody, read: &gcptest.Fault{Status: 404}, fails: "404"},
		{name: "a refused read is repeated", url: poolsURL, body: poolBody, outcome: late, read: &gcptest.Fault{Kind: gcptest.RateLimit, Times: 3}, waits: true},
		{name: "it can be turned off", url: poolsURL, body: poolBody, opt: transport.WithoutReadiness(), outcome: late},
		{name: "a group is not awaited by default", url: resize, outcome: late},
		{name: "a group on request", url: resize, opt: groups, outcome: late, waits: true},
		{name: "a group that stays unstable", url: resize, opt: groups, outcome: gcptest.Outcome{Unready: gcptest.Forever}, waits: true, fails: "UNSTABLE"},
		{name: "Cloud SQL on request", url: sqlURL, body: `{"name":"i"}`, opt: transport.WithReadiness(opwatch.SQLInstanceReadiness()), outcome: late, waits: true},
		{name: "anything by the user's test", url: redisURL + "?instanceId=r", body: `{}`, outcome: late, waits: true, opt: transport.WithReadiness(opwatch.Readiness{
			Applies: func(op opwatch.Operation) bool { return op.Service == "redis" },
			Check: func(resource []byte) (string, opwatch.Health) {
				if strings.Contains(string(resource), `"READY"`) {
					return "READY", opwatch.Ready
				}
				return "CREATING", opwatch.Pending
			},
		})},
	} {
		virtual(t, c.name, func(t *testing.T) {
			fake := fakeWith(t, c.outcome)
			must(t, fake.Seed(groupName, ""))
			if c.read != nil {
				fake.Inject(gcptest.Match{Action: "nodePools.get"}, *c.read)
			}
			var last opwatch.Operation
			got := post(t.Context(), transport.New(fake, c.opt, transport.OnProgress(func(op opwatch.Operation) { last = op })), c.url, c.body)
			if errors.As(got.err, new(*opwatch.NotReadyError)) != (c.fails != "") || (got.took >= 10*time.Minute) != c.waits {
				t.Fatalf("after %v got %s", got.took, got.text())
			}
			wantText(t, got.text(), c.fails)
			if warned := slices.ContainsFunc(last.Warnings, func(p opwatch.Problem) bool { return c.warns != "" && strings.Contains(p.Code+": "+p.Message, c.warns) }); warned != (c.warns != "") {
				t.Errorf("warnings: %v", last.Warnings)
			}
		})
	}
}
