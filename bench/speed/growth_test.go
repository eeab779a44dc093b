//go:build unix

package speed

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

// items returns n comma-separated items, in which %d is the item's number.
func items(n int, format string) string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(all, ",")
}

func TestCostGrowsWithSize(t *testing.T) {
	benchmarkOnly(t)
	const (
		disks = "https://compute.googleapis.com/compute/v1/projects/p/zones/z/disks"
		done  = `{"kind":"compute#operation","name":"o","status":"DONE",`
	)
	trickled := func(body string) func() {
		return poster(transport.New(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			return answer(req, iotest.OneByteReader(bytes.NewReader([]byte(body))))
		})), disks)
	}
	table("Cost of four times the size", "What grows", "Size", "CPU time", "At 4 × the size", "Ratio")
	for _, c := range []struct {
		name string
		size int
		call func(size int) func()
	}{
		{"GKE conditions", 2000, func(n int) func() {
			body := `{"name":"operation-1","operationType":"UPDATE_CLUSTER","status":"DONE","clusterConditions":[` + items(n, `{"message":"zone %06d is full"}`) + `]}`
			return poster(transport.New(answering([]byte(body))), "https://container.googleapis.com/v1/projects/p/locations/l/clusters")
		}},
		{"Bytes of a value that arrives by the byte", 15_000, func(n int) func() {
			return trickled(done + `"description":"` + strings.Repeat("x", n) + `"}`)
		}},
		{"Keys that arrive by the byte", 1500, func(n int) func() { return trickled(done + items(n, `"%05d":0`) + "}") }},
		{"Hosts, with one call to each", 4000, func(n int) func() {
			limiter, keys := ratelimit.New(), make([]ratelimit.Key, n)
			for i := range keys {
				keys[i] = ratelimit.Key{Service: fmt.Sprintf("%05d.example.com", i), Project: "p", Region: "global", Class: ratelimit.Read}
			}
			return func() {
				for _, key := range keys {
					limiter.Try(ratelimit.Request{Key: key})
				}
			}
		}},
	} {
		costs := compare(3, c.call(c.size), c.call(4*c.size))
		fmt.Printf("| %s | %d | %v | %v | %.1f |\n", c.name, c.size, costs[0].cpu, costs[1].cpu, costs[1].times(costs[0]))
		if costs[1].times(costs[0]) > 8 {
			t.Errorf("%s: the cost grows faster than the size", c.name)
		}
	}
}
