//go:build linux

package main

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/internal/testsize"
)

// hurry shortens every operation, but leaves it running at its first answer.
func (w *world) hurry() {
	w.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: 50 * time.Millisecond})
}

// expectResources fails unless the cloud holds just these, each as "collection/id".
func (w *world) expectResources(want ...string) {
	w.t.Helper()
	var got []string
	for _, r := range w.cloud.Resources() {
		got = append(got, path.Base(path.Dir(r.Name))+"/"+path.Base(r.Name))
	}
	slices.Sort(got)
	slices.Sort(want)
	equal(w.t, "resources", strings.Join(got, " "), strings.Join(want, " "))
}

// expectAllServed fails for each request that the fake has no route for, even if the tool let it pass.
func (w *world) expectAllServed() {
	w.t.Helper()
	for _, r := range w.cloud.Requests(gcptest.Match{}) {
		if r.Action == "" {
			w.t.Errorf("the fake does not serve %s %s", r.Method, r.URL)
		}
	}
}

func numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

// newConfiguration returns a world with a configuration from testdata, and a function that
// runs OpenTofu there and expects it to succeed.
func newConfiguration(t *testing.T, name string) (*world, func(args string)) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name, "main.tf"))
	if err != nil {
		t.Fatal(err)
	}
	w, apply := newTofu(t, string(text))
	w.hurry()
	w.write("override.tf", `provider "google" { poll_interval = "100ms" }`) // The default is 10 s.
	return w, func(args string) {
		t.Helper()
		w.expect(0, w.wrapped(append([]string{"--strict", apply[0]}, strings.Fields(args+" -no-color -parallelism=40")...)...))
	}
}

func TestTofuCarriesAnOrdinaryConfiguration(t *testing.T) {
	t.Parallel()
	vms := testsize.Pick(2, 30)
	w, tofu := newConfiguration(t, "ordinary")
	w.env = append(w.env, fmt.Sprint("TF_VAR_vms=", vms))

	tofu("apply -auto-approve")
	w.expectResources(append(numbered("instances/worker-%d", vms),
		"networks/main", "subnetworks/main", "firewalls/allow-ssh", "clusters/main", "nodePools/workers",
		"instances/main", "databases/shop", "users/app", "serviceAccounts/shop-app@demo.iam.gserviceaccount.com",
		"demo/iamPolicy", "buckets/shop-assets", "services/web", "web/iamPolicy", "services/legacy")...)
	tofu("plan -detailed-exitcode")
	tofu("destroy -auto-approve")
	w.expectResources("demo/iamPolicy")
	w.expectAllServed()
}
