//go:build linux

package bench

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// A load is what the child of gcpsettle run does.
type load struct {
	Calls     int
	BodyBytes int
	Projects  int
	Reads     bool          // it lists disks instead of creating them
	Polls     bool          // it polls each operation once, and is given its end
	OwnHeader bool          // each call has a header of its own, as for tracing
	Idle      time.Duration // it then measures the proxy's CPU for this long
}

// A scaleRun is what a load has cost.
type scaleRun struct {
	peakMiB     int
	idleShare   float64 // of one core
	connections int     // that the proxy opened to the server
}

// TestProxyScale measures gcpsettle run while its child makes calls on 16 goroutines, each with
// a token of 1,000 bytes, to a server on loopback that plays Compute over HTTP/1.1.
func TestProxyScale(t *testing.T) {
	if os.Getenv("GCPSETTLE_BENCH") != "1" {
		t.Skip("set GCPSETTLE_BENCH=1 to run it")
	}
	binary := os.Getenv("GCPSETTLE_BINARY") // to compare with another build
	if binary == "" {
		binary = filepath.Join(t.TempDir(), "gcpsettle")
		build := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".")
		build.Dir = "../cmd/gcpsettle"
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	memory := func(r scaleRun) (string, bool) { return fmt.Sprint(r.peakMiB, " MiB"), r.peakMiB < 300 }
	cpu := func(r scaleRun) (string, bool) {
		return fmt.Sprintf("%.1f%% of a core", 100*r.idleShare), r.idleShare < 0.02
	}
	connections := func(r scaleRun) (string, bool) {
		return fmt.Sprint(r.connections, " connections"), r.connections <= 300
	}
	for _, tt := range []struct {
		name   string
		load   load
		takes  time.Duration
		figure func(scaleRun) (text string, met bool)
	}{
		{"Memory, 100,000 operations that are left", load{Calls: 100_000, BodyBytes: 1000, Projects: 1}, 0, memory},
		{"Memory, 100,000 operations that are polled", load{Calls: 100_000, BodyBytes: 1000, Projects: 1, Polls: true}, 0, memory},
		{"Memory, 100,000 operations that are left, each with its own header", load{Calls: 100_000, BodyBytes: 1000, Projects: 1, OwnHeader: true}, 0, memory},
		{"Memory, 2,000 bodies of 256 KiB", load{Calls: 2000, BodyBytes: 256 << 10, Projects: 1}, 0, memory},
		{"Idle CPU, after reads in 10,000 projects", load{Calls: 10_000, Projects: 10_000, Reads: true, Idle: 10 * time.Second}, 0, cpu},
		{"Idle CPU, after changes in 10,000 projects", load{Calls: 10_000, Projects: 10_000, Idle: 10 * time.Second}, 0, cpu},
		{"Connections, following 15,000 operations", load{Calls: 15_000, Projects: 1}, 10 * time.Second, connections},
	} {
		t.Run(tt.name, func(t *testing.T) {
			start := time.Now()
			text, met := tt.figure(runLoad(t, binary, tt.load, tt.takes))
			fmt.Printf("| %s | %s | %.0f s |\n", tt.name, text, time.Since(start).Seconds())
			if !met {
				t.Error("that is over the limit")
			}
		})
	}
}

// runLoad runs a load against a server that speaks HTTP/1.1. Its operations end
// that long after the child's last call.
func runLoad(t *testing.T, binary string, l load, takes time.Duration) scaleRun {
	compute := &plainCompute{takes: takes}
	server := httptest.NewUnstartedServer(compute)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			compute.connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()

	dir := t.TempDir()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	plan, _ := json.Marshal(l)
	run := exec.CommandContext(t.Context(), binary, "run", "--strict", "--upstream", server.URL, "--report", "report.json", "--", self, "-test.run=^TestScaleChild$")
	run.Dir, run.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GCPSETTLE_LOAD=" + string(plan)}
	out, err := run.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %.2000s", err, out)
	}
	report, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if got := strings.Count(string(report), `"succeeded"`); err != nil || !l.Reads && got != l.Calls {
		t.Fatalf("the report has %d successes (%v)", got, err)
	}
	// This is the greater of the proxy's peak and its child's, which is small.
	result := scaleRun{peakMiB: int(run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss+1023) / 1024, connections: int(compute.connections.Load())}
	if found := regexp.MustCompile(`idle ticks (\d+)`).FindSubmatch(out); found != nil {
		ticks, _ := strconv.Atoi(string(found[1]))
		result.idleShare = float64(ticks) / 100 / l.Idle.Seconds()
	}
	return result
}

// A plainCompute plays Compute, and unlike the fake keeps nothing of a call.
type plainCompute struct {
	takes                           time.Duration
	started, lastStart, connections atomic.Int64
}

func (c *plainCompute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	scope, name, isPoll := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(r.URL.Path, "/wait"), "/disks"), "/operations/")
	left, status := c.takes-time.Since(time.Unix(0, c.lastStart.Load())), "RUNNING"
	switch {
	case isPoll && strings.HasSuffix(r.URL.Path, "/wait"):
		time.Sleep(left)
		status = "DONE"
	case isPoll && left <= 0:
		status = "DONE"
	case !isPoll && r.Method == http.MethodGet:
		_, _ = io.WriteString(w, `{"kind":"compute#diskList"}`)
		return
	case !isPoll:
		name = fmt.Sprintf("operation-1700000000000-60a1b2c3d4e5f-0a1b2c3d-%08x", c.started.Add(1))
		c.lastStart.Store(time.Now().UnixNano())
	}
	link := "https://www.googleapis.com" + scope
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"kind":"compute#operation","id":"1234567890123456789","name":%q,"zone":%q,"operationType":"insert",`+
		`"targetLink":"%s/disks/data-%s","status":%q,"user":"someone@example.com","progress":0,`+
		`"insertTime":"2026-01-01T00:00:00.000-08:00","selfLink":"%s/operations/%s"}`, name, link, link, name[len(name)-8:], status, link, name)
}

// TestScaleChild is the command that TestProxyScale gives to gcpsettle run.
func TestScaleChild(t *testing.T) {
	var l load
	if json.Unmarshal([]byte(os.Getenv("GCPSETTLE_LOAD")), &l) != nil {
		t.Skip("TestProxyScale runs it")
	}
	token, padding := "Bearer "+strings.Repeat("t", 1000), strings.Repeat("x", l.BodyBytes) // a service account's token is that long
	call := func(method, url, body string) (link string) {
		req, _ := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		req.Header.Set("Authorization", token)
		req.Header.Set("Content-Type", "application/json")
		if l.OwnHeader {
			req.Header.Set("X-Cloud-Trace-Context", rand.Text())
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Error(err)
			return ""
		}
		defer func() { _ = resp.Body.Close() }()
		var answer struct{ SelfLink string }
		if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
			t.Error(err)
		}
		return answer.SelfLink
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 16 {
		workers.Go(func() {
			for i := int(next.Add(1)); i <= l.Calls && !t.Failed(); i = int(next.Add(1)) {
				disks := fmt.Sprintf("https://compute.googleapis.com/compute/v1/projects/project-%d/zones/us-central1-a/disks", i%l.Projects)
				if l.Reads {
					call(http.MethodGet, disks, "")
				} else if link := call(http.MethodPost, disks, fmt.Sprintf(`{"name":"data-%d","description":%q}`, i, padding)); l.Polls {
					call(http.MethodGet, link, "")
				}
			}
		})
	}
	workers.Wait()
	if l.Idle > 0 {
		before := parentTicks(t)
		time.Sleep(l.Idle)
		fmt.Println("idle ticks", parentTicks(t)-before)
	}
}

// parentTicks returns the proxy's CPU time, in hundredths of a second.
func parentTicks(t *testing.T) int {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", os.Getppid()))
	if err != nil {
		t.Fatal(err)
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))
	user, _ := strconv.Atoi(fields[12])
	system, _ := strconv.Atoi(fields[13])
	return user + system
}
