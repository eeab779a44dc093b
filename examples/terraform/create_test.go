package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const shortTimeouts = "timeouts {\ncreate = \"4s\"\ndelete = \"4s\"\n}"

func TestCreateWaitsWhileProvisioningAfterDone(t *testing.T) {
	w := newWorld(t)
	w.Plan(creates, gcptest.Outcome{Duration: 100 * time.Millisecond, Unready: 3 * time.Second})
	w.succeeds("apply")
	w.agree(running("web", 1, oldVersion))
	w.saved(healthy)
}

func TestPoolThatStaysProvisioningIsTainted(t *testing.T) {
	w := newWorld(t)
	w.Plan(creates, gcptest.Outcome{Times: 1, Duration: gcptest.Immediately, Unready: gcptest.Forever})
	w.configure(poolConfig("web", 1, oldVersion, shortTimeouts))
	w.fails("apply").has("is not ready: its state is PROVISIONING")
	w.agree(describe("web", 1, "e2-small", oldVersion, "PROVISIONING"))
	w.saved(entry{create: "TAINTED", tainted: true})

	w.Plan(writes, gcptest.Outcome{Duration: gcptest.Immediately}) // the short timeouts still apply
	w.succeeds("apply").has("1 added, 0 changed, 1 destroyed")
	w.agree(running("web", 1, oldVersion))
}

func TestCreateThatOutlastsItsTimeoutIsNeverLetGo(t *testing.T) {
	w := newWorld(t)
	w.Plan(creates, gcptest.Outcome{Duration: gcptest.Forever})
	w.Inject(reads, gcptest.Fault{Status: http.StatusNotFound})
	w.configure(poolConfig("web", 1, oldVersion, shortTimeouts))
	w.fails("apply").has("the change was accepted", "time ran out")
	w.saved(entry{create: "PENDING", tainted: true, token: true})

	w.succeeds("plan").has("still changing")
	w.fails("destroy", "-refresh=false").has("Cannot delete the node pool")
	w.saved(entry{create: "PENDING", tainted: true, token: true})
	w.applied(writes, 1)
}

func TestCreateThatFailsWithStackTraceIsTainted(t *testing.T) {
	w := newWorld(t)
	w.Plan(creates, gcptest.Outcome{Times: 1, Failure: &gcptest.Failure{Message: "No node registered.", StackTrace: true, KeepResource: true}})
	w.fails("apply").has("failed: INTERNAL: No node registered. It is saved as tainted")
	w.agree(describe("web", 1, "e2-small", oldVersion, "ERROR"))
	w.saved(entry{create: "TAINTED", tainted: true})

	w.succeeds("apply").has("1 added, 0 changed, 1 destroyed")
	w.agree(running("web", 1, oldVersion))
	w.saved(healthy)
}

func TestFailedOperationIsNoRefusal(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"INVALID_ARGUMENT", "PERMISSION_DENIED", "ALREADY_EXISTS"} {
		t.Run(code, func(t *testing.T) {
			w := newWorld(t)
			w.Plan(creates, gcptest.Outcome{Failure: &gcptest.Failure{Code: code, KeepResource: true}})
			w.fails("apply").has(code)
			w.agree(describe("web", 1, "e2-small", oldVersion, "ERROR"))
			w.succeeds("destroy")
			w.agree()
		})
	}
}

func TestLiftedTaintKeepsThePool(t *testing.T) {
	w := newWorld(t)
	w.Plan(creates, gcptest.Outcome{Failure: &gcptest.Failure{KeepResource: true}, State: "RUNNING"})
	w.fails("apply")
	w.succeeds("untaint", "gke_node_pool.web")
	w.succeeds("plan", "-detailed-exitcode")
	w.agree(running("web", 1, oldVersion))
}

func TestThreePoolsShareBusyCluster(t *testing.T) {
	w := newWorld(t)
	w.Plan(creates, gcptest.Outcome{Duration: 2 * time.Second})
	w.configure(poolConfig("a", 1, oldVersion, ""), poolConfig("b", 2, oldVersion, ""), poolConfig("c", 3, oldVersion, ""))
	w.succeeds("apply")
	w.agree(running("a", 1, oldVersion), running("b", 2, oldVersion), running("c", 3, oldVersion))
	w.answered(creates, http.StatusBadRequest)
	w.applied(creates, 3)

	w.succeeds("destroy")
	w.agree()
	w.applied(deletes, 3)
}

func TestQuotaRefusalOnPollDelaysTheCreate(t *testing.T) {
	w := newWorld(t)
	w.Inject(polls, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
	w.succeeds("apply")
	w.agree(running("web", 1, oldVersion))
	w.saved(healthy)
	w.answered(polls, http.StatusTooManyRequests)
	w.applied(creates, 1)
}

func TestUnreadablePoolIsCheckedByTheNextRun(t *testing.T) {
	w := newWorld(t)
	remove := w.Inject(reads, gcptest.Fault{Status: http.StatusForbidden})
	w.succeeds("apply").has("was created, but cannot be read")
	w.saved(entry{create: "PENDING", token: true})

	remove()
	w.succeeds("apply").has("0 added, 0 changed, 0 destroyed")
	w.agree(running("web", 1, oldVersion))
	w.saved(healthy)
}

func TestRefusedCreateSavesNothing(t *testing.T) {
	w := newWorld(t)
	w.Inject(creates, gcptest.Fault{Status: http.StatusForbidden})
	w.fails("apply").has("was not created")
	w.agree()
}

func TestAmbiguousCreateKeepsTheID(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name  string
		fault gcptest.Fault
	}{
		{"503 after the change", gcptest.Fault{After: true}},
		{"503 instead of the change", gcptest.Fault{}},
		{"499 after the change", gcptest.Fault{Status: 499, After: true}},
		{"broken connection", gcptest.Fault{Kind: gcptest.Reset, After: true}},
		{"200 that is no operation", gcptest.Fault{Status: http.StatusOK, Body: "{}"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := newWorld(t)
			remove := w.Inject(creates, tt.fault)
			w.fails("apply").has("may exist")
			if state := w.state(); len(state) != 1 || state[0].Attributes.ID != web || state[0].Status != "tainted" {
				t.Fatalf("the state holds %+v, want %s tainted", state, web)
			}
			if sent := len(w.Requests(creates)); sent != 1 {
				t.Fatalf("the create was sent %d times", sent)
			}

			remove()
			w.succeeds("apply")
			w.agree(running("web", 1, oldVersion))
			w.saved(healthy)
		})
	}
}

func TestCutAnswerThatNamesItsOperationIsFollowed(t *testing.T) {
	w := newWorld(t)
	w.Inject(creates, gcptest.Fault{Kind: gcptest.CutBody, After: true})
	w.succeeds("apply")
	w.agree(running("web", 1, oldVersion))
	w.applied(creates, 1)
}

func TestSomeoneElsesPoolIsLeftAlone(t *testing.T) {
	t.Parallel()
	t.Run("409", func(t *testing.T) {
		w := newWorld(t)
		w.seedForeign()
		w.fails("apply").has("was not created", "already exists")
		w.leftAlone()
	})
	for name, args := range map[string][]string{"503 hides the 409": nil, "503 hides the 409, and no refresh": {"-refresh=false"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.seedForeign()
			w.Inject(creates, gcptest.Fault{Times: 1})
			w.fails("apply")
			w.saved(entry{create: "PENDING", tainted: true})
			w.fails("apply", args...).has("someone else's", "already exists")
			w.leftAlone()
		})
	}
	t.Run("made after our create failed", func(t *testing.T) {
		w := newWorld(t)
		w.Plan(creates, gcptest.Outcome{Failure: new(gcptest.Failure)})
		w.fails("apply")
		w.saved(entry{create: "TAINTED", tainted: true})
		w.seedForeign()
		w.succeeds("destroy")
		w.leftAlone()
	})
}
