//go:build unix

package speed

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"golang.org/x/time/rate"

	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	diskPath = "/compute/v1/projects/my-project/zones/us-central1-a/disks/data"
	diskURL  = "https://compute.googleapis.com" + diskPath + "?alt=json&prettyPrint=false"
)

// kibibyte is a resource that starts out like an operation, so that all of it is looked at.
var kibibyte = []byte(`{"name":"projects/my-project/things/t","description":"` + strings.Repeat("x", 456) + `",` +
	strings.Repeat(`"field":"0123456789abcdefghijk",`, 15) + `"labels":{"a":"b","c":"d","e":"f"}}`)

// retryable is go-retryablehttp, with its log off, over a limiter that never has to wait.
func retryable(base http.RoundTripper) http.RoundTripper {
	limiter := rate.NewLimiter(1e12, 1<<30)
	client := retryablehttp.NewClient()
	client.Logger = nil
	client.HTTPClient.Transport = roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if err := limiter.Wait(req.Context()); err != nil {
			return nil, err
		}
		return base.RoundTrip(req)
	})
	return &retryablehttp.RoundTripper{Client: client}
}

func reader(rt http.RoundTripper, url string) func() {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	check(err)
	return func() { exchange(rt, req) }
}

func poster(rt http.RoundTripper, url string) func() {
	return func() {
		req, err := http.NewRequest(http.MethodPost, url, strings.NewReader(`{"name":"t"}`))
		check(err)
		exchange(rt, req)
	}
}

func TestTimeAddedToACall(t *testing.T) {
	benchmarkOnly(t)
	base := answering(kibibyte)
	table("Time added to a call", "Call", "gcpsettle", "Allocations", "Peer", "Allocations", "Ratio", "Aim")
	row := func(name string, costs []cost, aim string) {
		ours, peer := costs[1].over(costs[0]), costs[2].over(costs[0])
		fmt.Printf("| %s | %v | %.0f | %v | %.0f | %.2f | %s |\n", name, ours.cpu, math.Abs(ours.allocs), peer.cpu, peer.allocs, ours.times(peer), aim)
	}
	row("A read", compare(100_000, reader(base, diskURL), reader(transport.New(base), diskURL), reader(retryable(base), diskURL)), "0.8")
	for _, c := range [][2]string{
		{"A POST to a listed method", "https://pubsub.googleapis.com/v1/projects/my-project/topics/t:publish"},
		{"A POST to an unknown API", "https://new.googleapis.com/v1/projects/my-project/things"},
	} {
		row(c[0], compare(10_000, poster(base, c[1]), poster(transport.New(base), c[1]), poster(retryable(otelhttp.NewTransport(base)), c[1])), "1")
	}
}

func mutexWait() time.Duration {
	sample := []metrics.Sample{{Name: "/sync/mutex/wait/total:seconds"}}
	metrics.Read(sample)
	return time.Duration(sample[0].Value.Float64() * float64(time.Second))
}

// together makes about total calls from so many goroutines, and returns how many it made.
func together(goroutines, total int, call func()) time.Duration {
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			for range total / goroutines {
				call()
			}
		})
	}
	running.Wait()
	return time.Duration(total / goroutines * goroutines)
}

func TestConcurrentReads(t *testing.T) {
	benchmarkOnly(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(kibibyte) }))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	reader(server.Client().Transport, server.URL)()

	table("CPU time of a whole read, by goroutines", "Base", "Goroutines", "Base alone", "gcpsettle", "Peer", "Lock wait a call, gcpsettle", "Lock wait a call, peer")
	for _, c := range []struct {
		name, url string
		base      http.RoundTripper
		total     int
	}{
		{"Memory", diskURL, answering(kibibyte), 102_400},
		{"Loopback HTTP/2", server.URL + diskPath, server.Client().Transport, 4096},
	} {
		for _, goroutines := range []int{1, 64, 1024} {
			var (
				waited, made [3]time.Duration
				runs         []func()
			)
			for i, rt := range []http.RoundTripper{c.base, transport.New(c.base), retryable(c.base)} {
				read := reader(rt, c.url)
				runs = append(runs, func() {
					before := mutexWait()
					made[i] += together(goroutines, c.total, read)
					waited[i] += mutexWait() - before
				})
			}
			costs, n := compare(1, runs...), time.Duration(c.total)
			fmt.Printf("| %s | %d | %v | %v | %v | %v | %v |\n", c.name, goroutines,
				costs[0].cpu/n, costs[1].cpu/n, costs[2].cpu/n, waited[1]/made[1], waited[2]/made[2])
		}
	}
}

// BenchmarkRead is for profiles: go test -run NONE -bench Read -cpuprofile cpu.out -mutexprofile mutex.out
func BenchmarkRead(b *testing.B) {
	for _, goroutines := range []int{1, 64, 1024} {
		b.Run(fmt.Sprint(goroutines), func(b *testing.B) {
			b.ReportAllocs()
			together(goroutines, b.N, reader(transport.New(answering(kibibyte)), diskURL))
		})
	}
}

// BenchmarkPost is for profiles.
func BenchmarkPost(b *testing.B) {
	post := poster(transport.New(answering(kibibyte)), "https://pubsub.googleapis.com/v1/projects/my-project/topics/t:publish")
	b.ReportAllocs()
	for b.Loop() {
		post()
	}
}
