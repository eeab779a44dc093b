package throttle

import (
	"context"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

// A spentQuota is a quota that some calls keep spent, and the bystanders: calls
// that Google goes on accepting.
type spentQuota struct {
	name    string
	quota   gcptest.Quota
	covers  []gcptest.Match
	workers int // that make the refused calls
	refused func(int) call
	// bystander is called once a second, with a deadline of 30 s.
	bystander func(int) call
}

func (s spentQuota) test(t *testing.T) {
	runOnCloud(t, s.name, func(t *testing.T, c *cloud) {
		const bystanders = 300
		c.seed(disk, database)
		c.operationsTake(2 * time.Second)
		c.Plan(gcptest.Match{Service: gcptest.SQL}, gcptest.Outcome{Duration: gcptest.Immediately})
		usual := map[string]time.Duration{} // by HTTP method
		for _, r := range pool(t.Context(), transport.New(c), 2, 1, func(i int) call { return s.bystander(bystanders + i) }) {
			usual[r.call.method] = r.took()
		}
		c.shareQuota(s.quota, s.covers...)

		rt := transport.New(c)
		ctx, stop := context.WithCancel(t.Context())
		load := background(func() (all results) {
			keepCalling(ctx, rt, s.workers, s.refused, func(r result) { all = append(all, r) })
			return all
		})
		time.Sleep(time.Second)
		got := stream(t.Context(), rt, bystanders, time.Second, func(i int) call { return s.bystander(i).within(30 * time.Second) })
		stop()
		refusals := load().refusals()
		if refusals == 0 || got.refusals() > 0 {
			t.Fatalf("the case is wrong: the load drew %d refusals and the bystanders %d", refusals, got.refusals())
		}

		delayed := got.where(func(r result) bool { return r.err != nil || r.took() > usual[r.call.method]+slack })
		t.Logf("of %d bystanders, %d failed and %d failed or were delayed; the load drew %d refusals",
			bystanders, len(got.failed()), len(delayed), refusals)
		wantNoFailures(t, "bystanders", got)
		wantAtMost(t, "bystanders delayed", len(delayed), bystanders/10)
	})
}

func TestARefusedModelHoldsNoOther(t *testing.T) {
	// The neighbour takes the whole quota, so the one call is always refused.
	spent := func(style gcptest.Refusal) gcptest.Quota {
		return gcptest.Quota{Limit: 60, Neighbour: 60, Per: gcptest.PerResource, Style: style}
	}
	pro := []gcptest.Match{{Path: "/models/pro:"}}
	vertexPro, vertexFlash := inTurn(generate("pro")), inTurn(generate("flash"))
	gemini := func(model string) func(int) call {
		return inTurn(post(geminiAPI+"models/"+model+":generateContent", "{}"))
	}
	endpoint := func(id string) func(int) call {
		return inTurn(post(vertexAPI+location+"/endpoints/"+id+":predict", "{}"))
	}
	for _, s := range []spentQuota{
		{"Vertex AI, per model", spent(gcptest.StatedLimit), pro, 1, vertexPro, vertexFlash},
		{"Vertex AI, resource exhausted", spent(gcptest.Exhausted429), pro, 1, vertexPro, vertexFlash},
		{"Vertex AI, rate limit exceeded", spent(gcptest.Bare429), pro, 1, vertexPro, vertexFlash},
		{"Gemini, per model", spent(gcptest.StatedLimit), pro, 1, gemini("pro"), gemini("flash")},
		{"a busy endpoint", gcptest.Quota{Limit: 120, Per: gcptest.PerResource}, []gcptest.Match{{}}, 16, endpoint("1"), endpoint("2")},
	} {
		s.test(t)
	}
}

func TestAComputeProjectHoldsNoOtherUnderOneQuotaProject(t *testing.T) {
	own, other := getDisk, get(computeAPI+"projects/other/zones/us-central1-a/disks")
	reads := []gcptest.Match{{Class: gcptest.Read}}
	for _, s := range []spentQuota{
		{
			"named by the caller", gcptest.Quota{Limit: 300}, reads, 16,
			inTurn(own.with("X-Goog-User-Project", "payer")), inTurn(other.with("X-Goog-User-Project", "payer")),
		},
		{
			"added by the base", gcptest.Quota{Limit: 200, Style: gcptest.Bare403}, reads, 8,
			inTurn(own.forTenant("payer")), inTurn(other.forTenant("payer")),
		},
	} {
		s.test(t)
	}
}

func TestRefusedListsHoldNoGetsOrPolls(t *testing.T) {
	disks, instances := computeAPI+zone+"/disks", computeAPI+zone+"/instances"
	const filter = "?filter=name%3Dx"
	getOrInsert := func(i int) call {
		if i%2 == 0 {
			return insertAddress(i)
		}
		return getDisk
	}
	for _, s := range []spentQuota{
		{
			"two list methods", gcptest.Quota{Limit: 100, Metric: "List requests"},
			[]gcptest.Match{{Action: "disks.list"}, {Action: "instances.list"}}, 8, inTurn(get(disks), get(instances)), getOrInsert,
		},
		{
			"filtered lists", gcptest.Quota{Limit: 75},
			[]gcptest.Match{{Filtered: true}}, 8, inTurn(get(disks+filter), get(instances+filter)), getOrInsert,
		},
		{
			"filtered lists, beside unfiltered ones", gcptest.Quota{Limit: 75},
			[]gcptest.Match{{Filtered: true}}, 8, inTurn(get(disks + filter)), inTurn(get(disks)),
		},
	} {
		s.test(t)
	}
}

func TestRefusedMutationsHoldNoCloudSQLConnections(t *testing.T) {
	mutations := []gcptest.Match{{Action: "instances.patch"}, {Action: "instances.restart"}}
	mutate := inTurn(patch(sqlAPI+database), post(sqlAPI+database+"/restart", ""))
	connect := inTurn(post(sqlAPI+database+":generateEphemeralCert", "{}"))
	for _, s := range []spentQuota{
		{"stated", gcptest.Quota{Limit: 180, Metric: "Mutate requests", Per: gcptest.PerUser}, mutations, 8, mutate, connect},
		{"bare", gcptest.Quota{Limit: 60, Metric: "Mutate requests", Style: gcptest.Bare429}, mutations, 8, mutate, connect},
	} {
		s.test(t)
	}
}

func TestARefusedUserHoldsNoOther(t *testing.T) {
	all := []gcptest.Match{{}}
	getDatabase := get(sqlAPI + database)
	for _, s := range []spentQuota{
		{
			"Cloud SQL, by token", gcptest.Quota{Limit: 500, Per: gcptest.PerUser}, all, 16,
			inTurn(getDatabase.as("ann")), inTurn(getDatabase.as("bob")),
		},
		{
			"Compute, by quotaUser", gcptest.Quota{Limit: 300, Per: gcptest.PerUser}, all, 16,
			inTurn(get(getDisk.url + "?quotaUser=ann")), inTurn(get(getDisk.url + "?quotaUser=bob")),
		},
		{
			"Compute, by header, bare", gcptest.Quota{Limit: 300, Per: gcptest.PerUser, Style: gcptest.Bare403}, all, 16,
			inTurn(getDisk.with("X-Goog-Quota-User", "ann")), inTurn(getDisk.with("X-Goog-Quota-User", "bob")),
		},
	} {
		s.test(t)
	}
}

func TestARefusedTenantHoldsNoOther(t *testing.T) {
	all := []gcptest.Match{{}}
	project := func(tenant string) func(int) call {
		return inTurn(get("https://cloudresourcemanager.googleapis.com/v1/projects/" + tenant).forTenant(tenant + "-payer"))
	}
	databases := func(tenant string) func(int) call {
		return inTurn(get(sqlAPI + "projects/" + tenant + "/instances").forTenant(tenant + "-payer"))
	}
	for _, s := range []spentQuota{
		{"Resource Manager", gcptest.Quota{Limit: 300}, all, 16, project("ann"), project("bob")},
		{"Cloud SQL, bare", gcptest.Quota{Limit: 120, Style: gcptest.Bare429}, all, 4, databases("ann"), databases("bob")},
	} {
		s.test(t)
	}
}
