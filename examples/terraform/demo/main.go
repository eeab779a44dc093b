// Command demo runs real OpenTofu with the example provider against the fake.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"net/http/httptest"
	"os"
	"os/signal"
	"path"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/examples/terraform/internal/sandbox"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

//go:embed main.tf
var config string

const cluster = "projects/demo/locations/us-central1/clusters/main"

// A step is one run of OpenTofu.
type step struct {
	title string
	args  []string
	fails bool
}

var steps = []step{
	{
		title: "Create two pools. The cluster takes one operation at a time, a poll meets a spent quota, and web is slow to be ready.",
		args:  []string{"apply"},
	},
	{
		title: "Upgrade web. GKE reports the operation DONE, with its failure in statusMessage alone.",
		args:  []string{"apply", "-var=node_version=1.34.1-gke.100"},
		fails: true,
	},
	{
		title: "The state still has the old version, so the next apply upgrades it.",
		args:  []string{"apply", "-var=node_version=1.34.1-gke.100"},
	},
	{title: "Destroy both.", args: []string{"destroy"}},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	tofu, err := sandbox.FindTofu()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "gcpsettle-demo")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	fmt.Println("Building the provider...")
	if err := sandbox.BuildProvider(ctx, dir); err != nil {
		return err
	}

	cloud, err := troubledCloud()
	if err != nil {
		return err
	}
	server := httptest.NewServer(cloud)
	defer server.Close()
	box := sandbox.Sandbox{Tofu: tofu, Plugins: dir, Dir: dir, Endpoint: server.URL}
	if err := box.Write(config); err != nil {
		return err
	}

	for _, s := range steps {
		fmt.Printf("\n== %s\n$ tofu %s\n", s.title, strings.Join(s.args, " "))
		cmd := box.Command(ctx, append(s.args, "-auto-approve", "-concise", "-compact-warnings", "-no-color")...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stdout
		switch err := cmd.Run(); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && !s.fails:
			return fmt.Errorf("tofu %s: %w", s.args[0], err)
		case err == nil && s.fails:
			return fmt.Errorf("tofu %s succeeded, though its operation failed", s.args[0])
		}
		fmt.Println("\nPools in the fake:", describePools(cloud))
	}
	return nil
}

func troubledCloud() (*gcptest.Server, error) {
	cloud := new(gcptest.Server)
	cloud.Plan(gcptest.Match{Action: "nodePools.create", Resource: "web"}, gcptest.Outcome{Unready: 2 * time.Second})
	cloud.Inject(gcptest.Match{Class: gcptest.Poll}, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
	cloud.Plan(gcptest.Match{Action: "nodePools.update"}, gcptest.Outcome{
		Times:   1,
		Failure: &gcptest.Failure{Message: "A PodDisruptionBudget blocked the drain.", MessageOnly: true},
	})
	return cloud, cloud.Seed(cluster, "")
}

func describePools(cloud *gcptest.Server) string {
	var pools []string
	for _, r := range cloud.Resources() {
		if r.Name != cluster {
			pools = append(pools, path.Base(r.Name)+" "+r.Status)
		}
	}
	if len(pools) == 0 {
		return "none"
	}
	return strings.Join(pools, ", ")
}
