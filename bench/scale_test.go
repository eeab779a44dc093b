//go:build linux

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// A load is what the child of gcpsettle run does.
type load struct {
	Calls     int
	BodyBytes int
	Projects  int
	Batch     int           // it sends its calls in batches of this many
	GRPC      bool          // it creates Memorystore instances over gRPC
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
		{"Memory, 100,000 operations that are left, in batches of 100", load{Calls: 100_000, BodyBytes: 1000, Projects: 1, Batch: 100}, 0, memory},
		{"Memory, 100,000 operations that are left, over gRPC", load{Calls: 100_000, BodyBytes: 1000, Projects: 1, GRPC: true}, 0, memory},
		{"Memory, 2,000 bodies of 256 KiB, in batches of 10", load{Calls: 2000, BodyBytes: 256 << 10, Projects: 1, Batch: 10}, 0, memory},
		{"Memory, 2,000 bodies of 256 KiB, over gRPC", load{Calls: 2000, BodyBytes: 256 << 10, Projects: 1, GRPC: true}, 0, memory},
		{"Memory, 2,000 bodies of 256 KiB", load{Calls: 2000, BodyBytes: 256 << 10, Projects: 1}, 0, memory},
		{"Idle CPU, after reads in 10,000 projects", load{Calls: 10_000, Projects: 10_000, Reads: true, Idle: 10 * time.Second}, 0, cpu},
		{"Idle CPU, after changes in 10,000 projects", load{Calls: 10_000, Projects: 10_000, Idle: 10 * time.Second}, 0, cpu},
		{"Idle CPU, after batches in 10,000 projects", load{Calls: 10_000, Projects: 10_000, Batch: 100, Idle: 10 * time.Second}, 0, cpu},
		{"Idle CPU, after gRPC in 10,000 projects", load{Calls: 10_000, Projects: 10_000, GRPC: true, Idle: 10 * time.Second}, 0, cpu},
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

// runLoad runs a load against a server that speaks HTTP/1.1, or gRPC. Its operations end
// that long after the child's last call.
func runLoad(t *testing.T, binary string, l load, takes time.Duration) scaleRun {
	compute := &plainCompute{takes: takes}
	server := httptest.NewUnstartedServer(compute)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			compute.connections.Add(1)
		}
	}
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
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
	var report struct{ Operations []struct{ Outcome string } }
	text, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err := errors.Join(err, json.Unmarshal(text, &report)); err != nil {
		t.Fatal(err)
	}
	successes := slices.DeleteFunc(report.Operations, func(op struct{ Outcome string }) bool { return op.Outcome != "succeeded" })
	if !l.Reads && len(successes) != l.Calls {
		t.Fatalf("the report has %d successes", len(successes))
	}
	// This is the greater of the proxy's peak and its child's, which is small.
	result := scaleRun{peakMiB: int(run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss+1023) / 1024, connections: int(compute.connections.Load())}
	if found := regexp.MustCompile(`idle ticks (\d+)`).FindSubmatch(out); found != nil {
		ticks, _ := strconv.Atoi(string(found[1]))
		result.idleShare = float64(ticks) / 100 / l.Idle.Seconds()
	}
	return result
}
