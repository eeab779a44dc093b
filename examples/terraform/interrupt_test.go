package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

var (
	hang      = gcptest.Fault{Kind: gcptest.Hang}
	hangAfter = gcptest.Fault{Kind: gcptest.Hang, After: true}
)

const untouched = "0 added, 0 changed, 0 destroyed"

// interruptCreate interrupts an apply, and checks that the pool is saved untainted.
func (w *world) interruptCreate(at gcptest.Match, f gcptest.Fault) {
	w.t.Helper()
	w.interruptAt(at, f, "apply").has("Warning: The node pool's create was interrupted")
	w.saved(entry{create: "PENDING", token: at != creates})
}

// hideUntilPolledDone answers reads of the pool with 404 until a poll has found its create done.
func (w *world) hideUntilPolledDone() {
	var seen bool
	w.InjectFunc(func(r gcptest.Request) *gcptest.Fault {
		seen = seen || r.Class == gcptest.Poll && w.Operations(creates)[0].Done
		if r.Action == reads.Action && !seen {
			return &gcptest.Fault{Status: http.StatusNotFound}
		}
		return nil
	})
}

func TestInterruptedCreateIsPickedUp(t *testing.T) {
	t.Parallel()
	slow := gcptest.Outcome{Duration: 4 * time.Second}
	for _, tt := range []struct {
		name    string
		outcome gcptest.Outcome
		at      gcptest.Match
		fault   gcptest.Fault
		hidden  bool
	}{
		{name: "in mid-create", outcome: slow, at: polls, fault: hang},
		{name: "before the answer", outcome: slow, at: creates, fault: hangAfter},
		{name: "while provisioning", outcome: gcptest.Outcome{Duration: gcptest.Immediately, Unready: 5 * time.Second}, at: reads, fault: hang},
		{name: "in mid-create, and reads get 404", outcome: slow, at: polls, fault: hang, hidden: true},
		{name: "before the answer, and reads get 404", outcome: slow, at: creates, fault: hangAfter, hidden: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := newWorld(t)
			w.configure(poolConfig("web", 1, "", "")) // so the version is unknown in the plan
			w.Plan(creates, tt.outcome)
			w.interruptCreate(tt.at, tt.fault)
			if tt.hidden {
				w.hideUntilPolledDone()
			}
			w.succeeds("apply").has(untouched)
			w.agree(running("web", 1, "1.33.5-gke.1000000"))
			w.saved(healthy)
			w.applied(writes, 1)
		})
	}
}

func TestInterruptedCreateIsSettledWithoutRefresh(t *testing.T) {
	t.Parallel()
	t.Run("apply", func(t *testing.T) {
		w := newWorld(t)
		w.Plan(creates, gcptest.Outcome{Duration: 3 * time.Second})
		w.interruptCreate(polls, hang)
		w.succeeds("apply", "-refresh=false").has("0 added, 1 changed, 0 destroyed")
		w.agree(running("web", 1, oldVersion))
		w.saved(healthy)
		w.applied(writes, 1)
	})
	t.Run("apply after a failure", func(t *testing.T) {
		w := newWorld(t)
		w.Plan(creates, gcptest.Outcome{Failure: &gcptest.Failure{KeepResource: true}})
		w.interruptCreate(polls, hang)
		w.fails("apply", "-refresh=false").has("its create failed")
		w.agree(describe("web", 1, "e2-small", oldVersion, "ERROR"))
		w.saved(entry{create: "FAILED"})
	})
	t.Run("destroy", func(t *testing.T) {
		w := newWorld(t)
		w.Plan(creates, gcptest.Outcome{Duration: 3 * time.Second})
		w.interruptCreate(polls, hang)
		w.hideUntilPolledDone()
		w.succeeds("destroy", "-refresh=false")
		w.agree()
	})
}

func TestInterruptBeforeGKEAccepts(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]gcptest.Fault{
		"request lost":      hang,
		"waiting for quota": {Kind: gcptest.RateLimit},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.interruptCreate(creates, fault)
			w.applied(creates, 0)
			w.succeeds("apply").has("1 added, 0 changed, 0 destroyed")
			w.agree(running("web", 1, oldVersion))
		})
	}
	t.Run("the name is taken", func(t *testing.T) {
		w := newWorld(t)
		w.seedForeign()
		w.interruptCreate(creates, hang)
		w.fails("apply").has("someone else's", "already exists")
		w.leftAlone()
	})
}

func TestInterruptedCreateThatGoesWrongIsMadeAgain(t *testing.T) {
	t.Parallel()
	const message = "No node registered."
	// The pool looks healthy, so only its operation shows the failure.
	hidden := gcptest.Outcome{Failure: &gcptest.Failure{Message: message, MessageOnly: true, KeepResource: true}, State: "RUNNING"}
	for _, tt := range []struct {
		name    string
		outcome gcptest.Outcome
		at      gcptest.Match
		want    []string
	}{
		{"pool left", hidden, polls, []string{message, "1 added, 0 changed, 1 destroyed"}},
		{"pool left, and no token", hidden, creates, []string{message, "1 added, 0 changed, 1 destroyed"}},
		{"pool gone", gcptest.Outcome{Failure: &gcptest.Failure{Message: message}}, polls, []string{message, "1 added, 0 changed, 0 destroyed"}},
		{"pool in error", gcptest.Outcome{State: "ERROR"}, polls, []string{"is ERROR", "1 added, 0 changed, 1 destroyed"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := newWorld(t)
			tt.outcome.Times = 1
			w.Plan(creates, tt.outcome)
			w.interruptCreate(tt.at, hangAfter)
			w.succeeds("apply").has(tt.want...)
			w.agree(running("web", 1, oldVersion))
			w.saved(healthy)
			w.applied(creates, 2)
		})
	}
}

func TestInterruptedCreateThatStaysProvisioningIsReplaced(t *testing.T) {
	w := newWorld(t)
	w.Plan(creates, gcptest.Outcome{Times: 1, Duration: gcptest.Immediately, Unready: gcptest.Forever})
	w.configure(poolConfig("web", 1, oldVersion, `timeouts { create = "8s" }`))
	w.interruptCreate(reads, hang)
	w.succeeds("apply").has("is PROVISIONING", "1 added, 0 changed, 1 destroyed")
	w.agree(running("web", 1, oldVersion))
}

func TestExpiredOperationLeavesThePoolToDecide(t *testing.T) {
	t.Parallel()
	for state, want := range map[string]string{"RUNNING": untouched, "ERROR": "1 added, 0 changed, 1 destroyed"} {
		t.Run(state, func(t *testing.T) {
			w := newWorld(t)
			w.Plan(creates, gcptest.Outcome{Times: 1, Duration: 100 * time.Millisecond, State: state})
			w.interruptCreate(polls, hang)
			expired := gcptest.Match{Class: gcptest.Poll, Path: w.Operations(creates)[0].Name}
			w.Inject(expired, gcptest.Fault{Status: http.StatusNotFound})
			w.Inject(lists, gcptest.Fault{Status: http.StatusOK, Body: "{}"})
			w.succeeds("apply").has(want)
			w.answered(expired, http.StatusNotFound)
			w.agree(running("web", 1, oldVersion))
			w.saved(healthy)
		})
	}
}

func TestCreateThatCannotBeLookedUpIsKept(t *testing.T) {
	w := newWorld(t)
	w.interruptCreate(creates, hangAfter)
	w.Inject(reads, gcptest.Fault{Status: http.StatusNotFound})
	for _, f := range []gcptest.Fault{{Status: http.StatusForbidden}, {Status: http.StatusOK, Body: `{"missingZones": ["us-central1"]}`}} {
		w.Inject(lists, f)
		w.fails("destroy").has("looking for the create's operation")
		w.saved(entry{create: "PENDING"})
	}
}

func TestInterruptedUpgradeIsNotRepeated(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.Plan(upgrades, gcptest.Outcome{Duration: 5 * time.Second})
	w.configure(poolConfig("web", 1, newVersion, ""))
	w.interruptAt(polls, hang, "apply").exits(1)
	w.saved(entry{create: "DONE", token: true})
	if got := w.state()[0].Attributes.Version; got != oldVersion {
		t.Fatalf("the state claims version %s before the upgrade has ended", got)
	}

	w.succeeds("apply").has(untouched)
	w.agree(running("web", 1, newVersion))
	w.saved(healthy)
	w.applied(upgrades, 1)
}

func TestInterruptedDeleteIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.Plan(deletes, gcptest.Outcome{Duration: 4 * time.Second})
	w.interruptAt(polls, hang, "destroy").exits(1)
	w.saved(entry{create: "DONE", token: true})

	w.succeeds("apply").has("1 added, 0 changed, 0 destroyed")
	w.agree(running("web", 1, oldVersion))
	w.applied(deletes, 1)
}
