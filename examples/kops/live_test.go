package main

import (
	"context"
	"os"
	"path"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

var (
	liveArgs   = []string{"-project", "demo"}
	diskInsert = gcptest.Match{Action: "disks.insert"}
)

func TestProjectAsksFirst(t *testing.T) {
	for _, input := range []string{"", "\n", "n\n", "yep\n"} {
		var out strings.Builder
		cloud := instantFake()
		if err := overFake(cloud, input, &out).run(t.Context(), liveArgs); err != nil {
			t.Error(err)
		}
		wantInOrder(t, out.String(), "billable resources in project demo", `\[y/N\]`, "Nothing was created")
		if n := len(cloud.Requests(gcptest.Match{})); n != 0 {
			t.Errorf("%d requests after the answer %q", n, input)
		}
	}
}

func TestProjectCleansUp(t *testing.T) {
	const bystander = "projects/demo/zones/us-central1-a/disks/gcpsettle-someone-etcd-main"
	for name, c := range map[string]struct {
		arrange func(*gcptest.Server, *program)
		creates int
		err     string
		left    int
	}{
		"after a success": {creates: 7},
		"after a stockout": {creates: 4, err: gcptest.Stockout, arrange: func(cloud *gcptest.Server, _ *program) {
			cloud.Plan(diskInsert, gcptest.Outcome{Failure: &gcptest.Failure{Code: gcptest.Stockout}})
		}},
		"after a failure that leaves its resource": {creates: 4, err: "failed", arrange: func(cloud *gcptest.Server, _ *program) {
			cloud.Plan(diskInsert, gcptest.Outcome{Failure: &gcptest.Failure{KeepResource: true}})
		}},
		"after Ctrl-C in a long create": {creates: 4, err: "interrupted", arrange: func(cloud *gcptest.Server, p *program) {
			cloud.Plan(diskInsert, gcptest.Outcome{Duration: 20 * time.Minute})
			p.interrupt = func(ctx context.Context) (context.Context, context.CancelFunc) {
				ctx, cancel := context.WithCancel(ctx)
				time.AfterFunc(time.Minute, cancel)
				return ctx, cancel
			}
		}},
		"or says that a create outlasted 30 minutes": {creates: 4, err: "after 30m0s", left: 1, arrange: func(cloud *gcptest.Server, _ *program) {
			cloud.Plan(diskInsert, gcptest.Outcome{Duration: gcptest.Forever})
		}},
		"or says what it could not delete": {creates: 7, err: "deleting disk", left: 2, arrange: func(cloud *gcptest.Server, _ *program) {
			cloud.Inject(gcptest.Match{Action: "disks.delete"}, gcptest.Fault{Status: 403})
		}},
		"or creates nothing if it may not list": {err: "nothing was created", arrange: func(cloud *gcptest.Server, _ *program) {
			cloud.Inject(gcptest.Match{Action: "networks.list"}, gcptest.Fault{Status: 403})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var out strings.Builder
				cloud := new(gcptest.Server)
				if err := cloud.Seed(bystander, ""); err != nil {
					t.Fatal(err)
				}
				p := overFake(cloud, "y\n", &out)
				if c.arrange != nil {
					c.arrange(cloud, p)
				}
				var said string
				if err := p.run(t.Context(), liveArgs); err != nil {
					said = err.Error()
				}
				if !strings.Contains(said, c.err) || (said == "") != (c.err == "") || strings.Contains(said, "may be left") != (c.left > 0) {
					t.Errorf("the run returned %q, want %q", said, c.err)
				}
				if c.left > 0 && strings.Contains(out.String(), "is deleted") {
					t.Errorf("it claims to have cleaned up:\n%s", &out)
				}

				creates := cloud.Operations(gcptest.Match{Method: "POST"})
				if _, ok := cloud.Resource(bystander); !ok || len(creates) != c.creates || len(cloud.Resources()) != 1+c.left {
					t.Errorf("%d creates, want %d; left: %v", len(creates), c.creates, cloud.Resources())
				}
				question, _, _ := strings.Cut(out.String(), "[y/N]")
				for _, op := range creates {
					if name := path.Base(op.Request.Resource); !strings.Contains(question, name+" ") {
						t.Errorf("it created %s without saying so", name)
					}
				}
			})
		})
	}
}

func TestRealInterruptTearsDown(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a Windows process cannot interrupt itself")
	}
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	cloud := instantFake()
	p := overFake(cloud, "yes\n", &out)
	p.interrupt = func(ctx context.Context) (context.Context, context.CancelFunc) {
		ctx, stop := onInterrupt(ctx)
		cloud.PlanFunc(func(r gcptest.Request) *gcptest.Outcome {
			if r.Action == "firewalls.insert" && self.Signal(os.Interrupt) == nil {
				<-ctx.Done()
			}
			return nil
		})
		return ctx, stop
	}
	if err := p.run(t.Context(), liveArgs); err == nil || err.Error() != "interrupted" {
		t.Errorf("the run returned %v", err)
	}
	wantInOrder(t, out.String(), "insert .*firewalls", "stopped: interrupted", "delete .*firewalls", "delete .*global/networks", "is deleted")
	if left := cloud.Resources(); len(left) != 0 {
		t.Errorf("left: %v", left)
	}
}
