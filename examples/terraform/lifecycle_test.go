package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/examples/terraform/internal/sandbox"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestApplyUpdateAndDestroy(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.agree(running("web", 1, oldVersion))
	w.saved(healthy)
	w.succeeds("plan", "-detailed-exitcode")

	w.configure(poolConfig("web", 0, newVersion, ""))
	w.succeeds("apply").has("0 added, 1 changed, 0 destroyed")
	w.agree(running("web", 0, newVersion))
	w.saved(healthy)

	w.succeeds("destroy")
	w.agree()
	w.applied(writes, 4)
}

func TestImport(t *testing.T) {
	w := newWorld(t)
	w.configure(poolConfig("web", 7, "", ""))
	w.fails("import", "gke_node_pool.web", "web").has("The ID must be projects/")
	w.fails("import", "gke_node_pool.web", web).has("non-existent")
	w.seedForeign()
	w.succeeds("import", "gke_node_pool.web", web)
	w.agree(running("web", 7, oldVersion))
	w.succeeds("plan", "-detailed-exitcode")

	w.configure(poolConfig("web", 2, "", ""))
	w.succeeds("apply")
	w.agree(running("web", 2, oldVersion))
	w.succeeds("destroy")
	w.agree()
}

func TestShortVersionIsNoChange(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.configure(poolConfig("web", 1, "1.33", ""))
	w.succeeds("apply")
	w.succeeds("plan", "-detailed-exitcode")
	w.applied(upgrades, 0)
}

func TestPoolThatSomeoneDeletedIsMadeAgain(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.Remove(web)
	w.succeeds("apply").has("1 added, 0 changed, 0 destroyed")
	w.agree(running("web", 1, oldVersion))
}

func TestReadThatProvesNothingKeepsThePool(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	for _, f := range []gcptest.Fault{
		{Status: http.StatusForbidden},
		{Status: http.StatusNotFound, Body: "<html>No such page</html>"},
		{Status: http.StatusOK, Body: "{}"},
	} {
		remove := w.Inject(reads, f)
		w.fails("apply").has("Cannot read the node pool")
		w.agree(running("web", 1, oldVersion))
		remove()
	}
}

func TestFailedUpgradeKeepsTheOldVersion(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.Plan(upgrades, gcptest.Outcome{Times: 1, Failure: &gcptest.Failure{Message: "The drain was blocked.", MessageOnly: true}})
	w.configure(poolConfig("web", 3, newVersion, ""))
	w.fails("apply").has("The drain was blocked.")
	w.agree(running("web", 3, oldVersion)) // the resize before it did happen
	w.saved(healthy)

	w.succeeds("apply")
	w.agree(running("web", 3, newVersion))
	w.applied(resizes, 1)
}

func TestFailedResizeKeepsTheOldSize(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.Plan(resizes, gcptest.Outcome{Failure: &gcptest.Failure{Code: "RESOURCE_EXHAUSTED", Message: "Out of machines."}})
	w.configure(poolConfig("web", 3, newVersion, ""))
	w.fails("apply").has("Out of machines.")
	w.agree(running("web", 1, oldVersion))
}

func TestUpgradeThatOutlastsItsTimeoutIsNotRepeated(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.Plan(upgrades, gcptest.Outcome{Duration: gcptest.Forever})
	w.configure(poolConfig("web", 1, newVersion, `timeouts { update = "3s" }`))
	w.fails("apply").has("time ran out")
	w.fails("apply", "-refresh=false").has("a change from an earlier run is unsettled")
	w.saved(entry{create: "DONE", token: true})
	if got, sent := w.state()[0].Attributes.Version, len(w.Requests(upgrades)); got != oldVersion || sent != 1 {
		t.Errorf("the state has version %s after %d requests, want %s after one", got, sent, oldVersion)
	}
}

func TestDeleteOfMissingPoolSucceeds(t *testing.T) {
	t.Parallel()
	t.Run("gone before the run", func(t *testing.T) {
		w := newWorld(t)
		w.succeeds("apply")
		w.Remove(web)
		w.succeeds("destroy", "-refresh=false").has("1 destroyed")
		w.agree()
	})
	t.Run("gone just before the call", func(t *testing.T) {
		w := newWorld(t)
		w.succeeds("apply")
		w.InjectFunc(func(r gcptest.Request) *gcptest.Fault {
			if r.Action == deletes.Action {
				w.Remove(web)
			}
			return nil
		})
		w.succeeds("destroy")
		w.answered(deletes, http.StatusNotFound)
		w.agree()
	})
}

func TestDeleteThatFailsWithNotFoundKeepsThePool(t *testing.T) {
	w := newWorld(t)
	w.succeeds("apply")
	w.Plan(deletes, gcptest.Outcome{Failure: &gcptest.Failure{Code: "NOT_FOUND", Message: "A template was not found."}})
	w.fails("destroy").has("A template was not found.")
	w.agree(running("web", 1, oldVersion))
}

func TestBadConfigurationSendsNothing(t *testing.T) {
	w := newWorld(t)
	w.configure(`resource "gke_node_pool" "web" {
  cluster      = "main"
  name         = "a/b"
  machine_type = ""
  node_count   = -1
  version      = "latest"
  timeouts { create = "soon" }
}`)
	w.fails("apply").has("cluster must be projects/", "name must be", "machine_type must be", "at least 0", "version must be", `"soon"`)
	if sent := w.Requests(gcptest.Match{}); len(sent) != 0 {
		t.Errorf("%d requests were sent", len(sent))
	}
}

func TestUnknownSettingIsNotTakenForUnset(t *testing.T) {
	w := newWorld(t)
	w.configure(`resource "terraform_data" "later" {}
provider "gke" { access_token = terraform_data.later.id }`, poolConfig("web", 1, oldVersion, ""))
	w.fails("apply").has("must be known when planning")
}

func TestTokenReachesGKEAndNotTheLog(t *testing.T) {
	w := newWorld(t)
	const token = "token-from-the-configuration"
	path := filepath.Join(t.TempDir(), "log")
	w.env = []string{"TF_LOG=debug", "TF_LOG_PATH=" + path}
	w.configure(fmt.Sprintf("provider \"gke\" {\nendpoint = %q\naccess_token = %q\n}", w.box.Endpoint+"/", token),
		poolConfig("web", 1, oldVersion, ""))
	w.succeeds("apply").lacks(token)
	w.agree(running("web", 1, oldVersion))
	for _, r := range w.Requests(gcptest.Match{}) {
		if got := r.Header.Get("Authorization"); got != "Bearer "+token {
			t.Errorf("%s %s carried %q", r.Method, r.URL, got)
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	log := string(data)
	if name := w.Operations(creates)[0].Name; !strings.Contains(log, name) {
		t.Errorf("the log does not name %s", name)
	}
	if strings.Contains(log, token) || strings.Contains(log, sandbox.AccessToken) {
		t.Error("the log holds an access token")
	}
}
