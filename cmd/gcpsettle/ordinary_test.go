//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/scenario"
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

func TestTofuChangesAVariedConfigurationInPlace(t *testing.T) {
	t.Parallel()
	if testsize.Pick(true, false) {
		t.Skip("this test has only a full size")
	}
	w, tofu := newConfiguration(t, "varied")
	w.seed("projects/demo") // The private connection needs its number.
	for _, second := range []string{" -var second=false", " -var second=true"} {
		tofu("apply -auto-approve" + second)
		tofu("plan -detailed-exitcode" + second)
	}
	equal(t, "instances made", len(w.cloud.Operations(gcptest.Match{Service: gcptest.Compute, Action: "instances.insert"})), 3)
	tofu("destroy -auto-approve -var second=true")
	w.expectResources("projects/demo", "demo/iamPolicy")
	w.expectAllServed()
}

func TestGcloudsOrdinaryCommandsAreServed(t *testing.T) {
	t.Parallel()
	const inZone = " --zone us-central1-a"
	vms := numbered("vm-%02d", testsize.Pick(2, 30))
	create, each := "compute instances create "+strings.Join(vms, " ")+inZone, strings.Join(vms, "\n")+"\n"
	type step struct{ args, prints string }
	for name, steps := range map[string][]step{
		"instances": {
			{create + " --format=value(name)", each},
			{"compute instances list --format=value(name)", each},
			{"compute disks list --format=value(name)", each},
		},
		"instances of an image family": {
			{create + " --image-family rhel-9 --image-project rhel-cloud --format=value(disks[0].diskSizeGb)", strings.Repeat("20\n", len(vms))},
		},
		"bulk":    {{"compute instances bulk create --name-pattern w-# --count 2" + inZone, "NAME  ZONE\nw-1   us-central1-a\nw-2   us-central1-a\n"}},
		"cluster": {{"container clusters create main --format=value(currentNodeCount,status)" + inZone, "3\tRUNNING\n"}},
		"run": {
			{"run deploy web --image a --region us-east1 --allow-unauthenticated --format=value(metadata.generation)", "1\n"},
			{"run deploy web --image b --region us-east1 --format=value(metadata.generation)", "2\n"},
		},
		"sql": {
			{"sql users create app --instance db --password not-a-secret", ""},
			{"sql users list --instance db --format=value(name)", "app\nroot\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, gcloud := newGcloud(t, "")
			w.hurry()
			w.seed("projects/demo/instances/db")
			for _, s := range steps {
				got := w.expect(0, w.wrapped(slices.Concat([]string{"--strict"}, gcloud, strings.Fields(s.args))...))
				equal(t, s.args, got.stdout, s.prints)
			}
			w.expectAllServed()
		})
	}
}

func TestScenariosReachEachPartOfABatch(t *testing.T) {
	for name, want := range map[string]string{
		"healthy":     "200 200 200 200 200 200 200",
		"quota":       "200 200 200 200 200 403 403",
		"flaky":       "503 200 503 200 503 200 503",
		"spent-quota": "403 403 403 403 403 403 403",
	} {
		synctest.Test(t, func(t *testing.T) {
			cloud, err := scenario.New(name)
			if err != nil {
				t.Fatal(err)
			}
			body := strings.Repeat("--b\n\nGET "+disksURL+" HTTP/1.1\n", 7) + "--b--\n"
			batch, answer := httptest.NewRequest(http.MethodPost, "/batch/compute/v1", strings.NewReader(body)), httptest.NewRecorder()
			batch.Header.Set("Content-Type", "multipart/mixed; boundary=b")
			cloud.ServeHTTP(answer, batch)
			var statuses []string
			for _, part := range strings.Split(answer.Body.String(), "HTTP/1.1 ")[1:] {
				statuses = append(statuses, part[:3])
			}
			equal(t, name, strings.Join(statuses, " "), want)
		})
	}
}
