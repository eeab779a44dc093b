package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/container/v1"

	"github.com/gcpsettle/gcpsettle/examples/terraform/internal/sandbox"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	cluster    = "projects/demo/locations/us-central1/clusters/main"
	web        = cluster + "/nodePools/web"
	oldVersion = "1.33.5-gke.100"
	newVersion = "1.34.1-gke.100"
)

var (
	creates  = gcptest.Match{Action: "nodePools.create"}
	reads    = gcptest.Match{Action: "nodePools.get"}
	resizes  = gcptest.Match{Action: "nodePools.setSize"}
	upgrades = gcptest.Match{Action: "nodePools.update"}
	deletes  = gcptest.Match{Action: "nodePools.delete"}
	lists    = gcptest.Match{Action: "operations.list"}
	polls    = gcptest.Match{Class: gcptest.Poll}
	writes   = gcptest.Match{Class: gcptest.Write}
)

// A world is a fake with one empty cluster, and OpenTofu pointed at it.
type world struct {
	*gcptest.Server
	t   *testing.T
	box sandbox.Sandbox
	env []string
}

// newWorld returns a world that is configured with the pool "web".
func newWorld(t *testing.T) *world {
	t.Helper()
	tofu := needTofu(t)
	t.Parallel()
	w := &world{Server: new(gcptest.Server), t: t}
	server := httptest.NewServer(w.Server)
	t.Cleanup(server.Close)
	w.box = sandbox.Sandbox{Tofu: tofu, Plugins: plugins, Dir: t.TempDir(), Endpoint: server.URL}
	w.seed(cluster, "")
	w.Plan(writes, gcptest.Outcome{Duration: 100 * time.Millisecond})
	w.configure(poolConfig("web", 1, oldVersion, ""))
	return w
}

func (w *world) seed(name, body string) {
	w.t.Helper()
	if err := w.Seed(name, body); err != nil {
		w.t.Fatal(err)
	}
}

func poolConfig(name string, nodes int, version, more string) string {
	if version != "" {
		more += fmt.Sprintf("\nversion = %q", version)
	}
	return fmt.Sprintf(`
resource "gke_node_pool" %[1]q {
  cluster      = %[2]q
  name         = %[1]q
  machine_type = "e2-small"
  node_count   = %[3]d
  %[4]s
}
`, name, cluster, nodes, more)
}

func (w *world) configure(blocks ...string) {
	w.t.Helper()
	const header = `terraform {
  required_providers {
    gke = { source = "example.com/gcpsettle/gke" }
  }
}
`
	if err := w.box.Write(header + strings.Join(blocks, "")); err != nil {
		w.t.Fatal(err)
	}
}

// A result is how a run of OpenTofu ended.
type result struct {
	t    *testing.T
	code int
	out  string
}

// start runs OpenTofu, and returns a function that waits for it.
func (w *world) start(ctx context.Context, verb string, args ...string) (wait func() result) {
	w.t.Helper()
	flags := []string{verb, "-no-color"}
	if verb == "apply" || verb == "destroy" {
		flags = append(flags, "-auto-approve")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	w.t.Cleanup(cancel)
	cmd := w.box.Command(ctx, append(flags, args...)...)
	cmd.Env = append(append(cmd.Env, "GORACE=halt_on_error=1"), w.env...)
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Start(); err != nil {
		w.t.Fatal(err)
	}
	return func() result {
		w.t.Helper()
		err := cmd.Wait()
		if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited && !errors.Is(err, context.Canceled) {
			w.t.Fatalf("tofu %s: %v\n%s", verb, err, &out)
		}
		// The first two are how OpenTofu and the framework report a provider that breaks their rules.
		r := result{w.t, cmd.ProcessState.ExitCode(), out.String()}
		return r.lacks("bug in the provider", "reported to the provider", "Plugin did not respond", sandbox.AccessToken)
	}
}

func (w *world) succeeds(verb string, args ...string) result {
	w.t.Helper()
	return w.start(w.t.Context(), verb, args...)().exits(0)
}

func (w *world) fails(verb string, args ...string) result {
	w.t.Helper()
	return w.start(w.t.Context(), verb, args...)().exits(1)
}

// interruptAt runs OpenTofu, and presses Ctrl-C once a matching request has met
// the fault. A hang keeps the provider there, however slow the machine.
func (w *world) interruptAt(m gcptest.Match, f gcptest.Fault, verb string) result {
	w.t.Helper()
	defer w.Inject(m, f)()
	before := len(w.Requests(m))
	ctx, interrupt := context.WithCancel(w.t.Context())
	defer interrupt()
	wait := w.start(ctx, verb)
	for limit := time.Now().Add(2 * time.Minute); len(w.Requests(m)) == before; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			interrupt()
			w.t.Fatalf("no request matched %+v:\n%s", m, wait().out)
		}
	}
	interrupt()
	return wait().has("Interrupt received")
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("tofu exited with %d, want %d:\n%s", r.code, code, r.out)
	}
	return r
}

// contains ignores where OpenTofu wraps its lines.
func (r result) contains(text string) bool {
	return strings.Contains(strings.Join(strings.Fields(r.out), " "), text)
}

func (r result) has(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !r.contains(text) {
			r.t.Fatalf("the output lacks %q:\n%s", text, r.out)
		}
	}
	return r
}

func (r result) lacks(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if r.contains(text) {
			r.t.Fatalf("the output has %q:\n%s", text, r.out)
		}
	}
	return r
}

// An instance is a pool in the state file.
type instance struct {
	Status     string
	Attributes struct {
		ID           string
		MachineType  string `json:"machine_type"`
		NodeCount    int64  `json:"node_count"`
		Version      string
		Status       string
		CreateStatus string `json:"create_status"`
		ResumeToken  string `json:"resume_token"`
	}
}

func (w *world) state() []instance {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.box.Dir, "terraform.tfstate"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		w.t.Fatal(err)
	}
	if bytes.Contains(data, []byte(sandbox.AccessToken)) {
		w.t.Fatalf("the state holds the access token:\n%s", data)
	}
	var file struct {
		Resources []struct{ Instances []instance }
	}
	if err := json.Unmarshal(data, &file); err != nil {
		w.t.Fatal(err)
	}
	var all []instance
	for _, r := range file.Resources {
		all = append(all, r.Instances...)
	}
	return all
}

// An entry is what the state says of how a pool's last change went.
type entry struct {
	create  string
	tainted bool
	token   bool
}

var healthy = entry{create: "DONE"}

// saved checks that the state holds "web" alone, and how.
func (w *world) saved(want entry) {
	w.t.Helper()
	state := w.state()
	if len(state) != 1 || state[0].Attributes.ID != web {
		w.t.Fatalf("the state holds %+v, want only %s", state, web)
	}
	a := state[0].Attributes
	if got := (entry{a.CreateStatus, state[0].Status == "tainted", a.ResumeToken != ""}); got != want {
		w.t.Fatalf("the pool is saved as %+v, want %+v", got, want)
	}
}

func describe(id string, nodes int64, machineType, version, status string) string {
	return fmt.Sprintf("%s %d %s %s %s", strings.TrimPrefix(id, cluster+"/nodePools/"), nodes, machineType, version, status)
}

// running describes a healthy pool from poolConfig.
func running(name string, nodes int64, version string) string {
	return describe(name, nodes, "e2-small", version, "RUNNING")
}

func (w *world) pools() []string {
	w.t.Helper()
	var pools []string
	for _, r := range w.Resources() {
		if r.Name == cluster {
			continue
		}
		var p container.NodePool
		if err := json.Unmarshal(r.JSON, &p); err != nil {
			w.t.Fatal(err)
		}
		pools = append(pools, describe(r.Name, p.InitialNodeCount, p.Config.MachineType, p.Version, r.Status))
	}
	return pools
}

// agree checks that the state file and the fake each hold exactly these pools.
func (w *world) agree(want ...string) {
	w.t.Helper()
	var saved []string
	for _, i := range w.state() {
		a := i.Attributes
		saved = append(saved, describe(a.ID, a.NodeCount, a.MachineType, a.Version, a.Status))
	}
	slices.Sort(saved)
	if live := w.pools(); !slices.Equal(saved, want) || !slices.Equal(live, want) {
		w.t.Fatalf("the state has %q and the fake has %q, want %q in both", saved, live, want)
	}
}

// applied checks how often the fake carried out a change.
func (w *world) applied(m gcptest.Match, want int) {
	w.t.Helper()
	if got := len(w.Operations(m)); got != want {
		w.t.Fatalf("%+v was applied %d times, want %d", m, got, want)
	}
}

// answered checks that a matching request got the status, and so that a test met its trouble.
func (w *world) answered(m gcptest.Match, status int) {
	w.t.Helper()
	if !slices.ContainsFunc(w.Requests(m), func(r gcptest.Request) bool { return r.Status == status }) {
		w.t.Fatalf("no request that matches %+v got %d", m, status)
	}
}

// seedForeign makes a pool "web" that is someone else's.
func (w *world) seedForeign() {
	w.t.Helper()
	w.seed(web, `{"initialNodeCount": 7, "version": "`+oldVersion+`", "config": {"machineType": "e2-small"}}`)
}

// leftAlone checks that the pool from seedForeign is neither in the state nor changed.
func (w *world) leftAlone() {
	w.t.Helper()
	if state, live := w.state(), w.pools(); len(state) != 0 || !slices.Equal(live, []string{running("web", 7, oldVersion)}) {
		w.t.Fatalf("the state has %+v and the fake has %q, want only the other's pool, in the fake", state, live)
	}
	w.applied(deletes, 0)
}
