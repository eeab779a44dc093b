//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

// tools returns the prefix that holds OpenTofu, the Google provider and gcloud.
func tools(t *testing.T) string {
	t.Helper()
	prefix := os.Getenv("GCPSETTLE_TOOLS")
	need(t, prefix != "", "GCPSETTLE_TOOLS, the prefix into which .ci/run installs OpenTofu and gcloud")
	return prefix
}

// newTofu returns an initialised configuration of one resource, and the arguments that apply it.
func newTofu(t *testing.T, resource string) (*world, []string) {
	t.Helper()
	prefix, w := tools(t), newWorld(t)
	mirror := filepath.Join(prefix, "plugins")
	found, _ := filepath.Glob(filepath.Join(mirror, "*", "hashicorp", "google"))
	if len(found) == 0 {
		t.Fatalf("%s holds no Google provider", mirror)
	}
	config := w.write("tofurc", fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", mirror))
	w.env = append(w.env, "TF_CLI_CONFIG_FILE="+config, "CHECKPOINT_DISABLE=1", "GOOGLE_OAUTH_ACCESS_TOKEN="+testToken,
		"TMPDIR="+os.TempDir()) // a plugin's socket needs a short path
	w.write("main.tf", fmt.Sprintf(`
terraform {
  required_providers {
    google = { source = %q }
  }
}
provider "google" {
  project = "demo"
  zone    = "us-central1-a"
}
%s`, strings.TrimPrefix(found[0], mirror+"/"), resource))
	tofu := filepath.Join(prefix, "bin", "tofu")
	w.expect(0, w.command(tofu, "init", "-no-color"))
	return w, []string{tofu, "apply", "-auto-approve", "-no-color"}
}

// state returns the resources in OpenTofu's state, each with its status if it has one.
func (w *world) state() string {
	w.t.Helper()
	var state struct {
		Resources []struct {
			Type      string
			Instances []struct{ Status string }
		}
	}
	data, err := os.ReadFile(filepath.Join(w.dir, "terraform.tfstate"))
	if err == nil {
		err = json.Unmarshal(data, &state)
	}
	if err != nil {
		w.t.Fatal(err)
	}
	var found []string
	for _, r := range state.Resources {
		for _, instance := range r.Instances {
			found = append(found, strings.TrimSpace(r.Type+" "+instance.Status))
		}
	}
	return strings.Join(found, ", ")
}

func TestTofuOutlastsARefusedPoll(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T) (*world, []string) {
		t.Parallel()
		w, apply := newTofu(t, "resource \"google_compute_disk\" \"data\" {\n  name = \"data\"\n  size = 10\n}")
		w.refuseOnce(gcptest.Match{Class: gcptest.Poll, Location: "us-central1"})
		return w, apply
	}
	t.Run("bare, it orphans the disk", func(t *testing.T) {
		w, apply := setUp(t)
		contains(t, w.expect(1, w.bare(apply...)).stderr, "403", "Quota exceeded")
		_, exists := w.cloud.Resource(diskName)
		equal(t, "the disk exists", exists, true)
		equal(t, "state", w.state(), "")
	})
	t.Run("wrapped", func(t *testing.T) {
		w, apply := setUp(t)
		w.expect(0, w.wrapped(apply...))
		equal(t, "state", w.state(), "google_compute_disk")
		equal(t, "creates", len(w.cloud.Requests(gcptest.Match{Action: "disks.insert"})), 1)
		equal(t, "calls resent", w.report().Calls.Resent, 1)
		equal(t, "operations", w.outcomes(), "succeeded seen")
	})
}

// The provider sends an insert again after a 503, which may have come after the disk was made.
func TestTofusOwnResendIsAppliedOnce(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T) (*world, []string) {
		t.Parallel()
		w, apply := newTofu(t, "resource \"google_compute_disk\" \"data\" {\n  name = \"data\"\n  size = 10\n}")
		w.cloud.Inject(gcptest.Match{Action: "disks.insert"}, gcptest.Fault{After: true, For: 2 * time.Second})
		return w, apply
	}
	t.Run("bare, it orphans the disk", func(t *testing.T) {
		w, apply := setUp(t)
		contains(t, w.expect(1, w.bare(apply...)).stderr, "409")
		equal(t, "state", w.state(), "")
	})
	t.Run("wrapped", func(t *testing.T) {
		w, apply := setUp(t)
		w.expect(0, w.wrapped(append([]string{"--strict", "--max-delay", "100ms"}, apply...)...))
		equal(t, "state", w.state(), "google_compute_disk")
		equal(t, "operations", w.outcomes(), "succeeded seen")
	})
}

func TestTofuTaintsAFailedCluster(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"bare", "wrapped"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w, apply := newTofu(t, `resource "google_container_cluster" "main" {
  name               = "main"
  location           = "us-central1"
  initial_node_count = 1
}`)
			w.cloud.Plan(gcptest.Match{Action: "clusters.create"},
				gcptest.Outcome{Failure: &gcptest.Failure{Message: "no nodes came up", KeepResource: true}})
			command := w.bare
			if mode == "wrapped" {
				command = w.wrapped
			}
			contains(t, w.expect(1, command(apply...)).stderr, "no nodes came up")
			equal(t, "state", w.state(), "google_container_cluster tainted")
			equal(t, "creates", len(w.cloud.Requests(gcptest.Match{Action: "clusters.create"})), 1)
			if mode == "wrapped" {
				equal(t, "operations", w.outcomes(), "failed seen")
			}
		})
	}
}

func newGcloud(t *testing.T, args string) (*world, []string) {
	t.Helper()
	bin, w := filepath.Join(tools(t), "bin"), newWorld(t)
	w.env = append(w.env,
		"CLOUDSDK_PYTHON="+filepath.Join(bin, "python"), "CLOUDSDK_CONFIG="+filepath.Join(w.dir, "gcloud"),
		"CLOUDSDK_AUTH_ACCESS_TOKEN_FILE="+w.write("token", testToken), "CLOUDSDK_CORE_PROJECT=demo",
		"CLOUDSDK_CORE_CHECK_GCE_METADATA=false", "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=true",
		"CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true", "CLOUDSDK_CORE_DISABLE_PROMPTS=true")
	return w, append([]string{filepath.Join(bin, "gcloud")}, strings.Fields(args)...)
}

func (w *world) seed(names ...string) {
	w.t.Helper()
	for _, name := range names {
		if err := w.cloud.Seed(name, ""); err != nil {
			w.t.Fatal(err)
		}
	}
}

func TestGcloudListsDisksDespiteARefusal(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T) (*world, []string) {
		t.Parallel()
		w, list := newGcloud(t, "compute disks list --format=json")
		w.seed(diskName)
		w.refuseOnce(gcptest.Match{Path: "/disks"})
		return w, list
	}
	t.Run("bare, it lists nothing and exits 0", func(t *testing.T) {
		w, list := setUp(t)
		equal(t, "stdout", w.expect(0, w.bare(list...)).stdout, "[]\n")
	})
	t.Run("wrapped", func(t *testing.T) {
		w, list := setUp(t)
		contains(t, w.expect(0, w.wrapped(list...)).stdout, `"name": "data"`)
		equal(t, "calls resent", w.report().Calls.Resent, 1)
	})
}

func TestGcloudBatchesAreResentAndRead(t *testing.T) {
	t.Parallel()
	const instances = "projects/demo/zones/us-central1-a/instances/"
	for _, tt := range []struct {
		name, args, want string
		code             int
	}{
		{"its own polls count as seen", "compute instances delete a b --zone us-central1-a", "succeeded seen, failed seen", 1},
		{"what it leaves running is followed", "compute instances stop a b --zone us-central1-a --async", "succeeded unseen, failed unseen", report.ExitFailed},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w, args := newGcloud(t, tt.args)
			w.seed(instances+"a", instances+"b")
			w.cloud.Plan(gcptest.Match{Resource: "instances/b"}, gcptest.Outcome{Failure: &gcptest.Failure{}})
			w.refuseOnce(gcptest.Match{Class: gcptest.Write, Resource: "instances/a"})
			var batches atomic.Int64
			cloud := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
				if strings.HasPrefix(req.URL.Path, "/batch/") {
					batches.Add(1)
				}
				w.cloud.ServeHTTP(rw, req)
			}))
			defer cloud.Close()
			w.url = cloud.URL
			w.expect(tt.code, w.wrapped(args...))
			equal(t, "operations", w.outcomes(), tt.want)
			equal(t, "calls resent", w.report().Calls.Resent, 1)
			equal(t, "the batch and its resend were sent", batches.Load() >= 2, true)
		})
	}
}

func goCommand(t *testing.T, env []string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, out)
	}
}

func TestAProgramThatNeverPollsIsCaught(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "neverpolls")
	goCommand(t, nil, "build", "-o", program, "./testdata/neverpolls")

	w := newWorld(t)
	w.planStockout()
	equal(t, "bare stdout", w.expect(0, w.bare(program)).stdout, "created\n")

	w = newWorld(t)
	w.planStockout()
	got := w.expect(report.ExitFailed, w.wrapped(program))
	equal(t, "wrapped stdout", got.stdout, "created\n")
	contains(t, got.stderr, diskName, gcptest.Stockout, "never saw it")
	for _, poll := range w.cloud.Requests(gcptest.Match{Class: gcptest.Poll}) {
		equal(t, "a poll's credentials", poll.Header.Get("Authorization"), "Bearer "+testToken)
	}
}

func TestOtherClientsTrustTheProxy(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{
		"curl":    {"--fail", "--silent", "--show-error", disksURL},
		"python3": {"-c", "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())", disksURL},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path, err := exec.LookPath(name)
			if name == "python3" {
				path, err = exec.LookPath(filepath.Join(tools(t), "bin", name))
			}
			need(t, err == nil, name)
			w := newWorld(t)
			w.seed(diskName)
			contains(t, w.expect(0, w.wrapped(append([]string{path}, args...)...)).stdout, `"name":"data"`)
		})
	}
}

func TestAClientThatRefusesTheCertificateIsExplained(t *testing.T) {
	t.Parallel()
	curl, err := exec.LookPath("curl")
	need(t, err == nil, "curl")
	w := newWorld(t)
	other, err := authority.New()
	if err != nil {
		t.Fatal(err)
	}
	// The call that follows gives the proxy time to read curl's alert.
	script := `"$0" -s --cacert "$1" "$2"; code=$?; "$0" -s "$2"; exit $code`
	got := w.expect(60, w.wrapped("sh", "-c", script, curl, w.write("other.pem", string(other.PEM())), disksURL))
	contains(t, got.stderr, "refused this run's certificate for compute.googleapis.com")
}
