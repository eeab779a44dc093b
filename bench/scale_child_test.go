//go:build linux

package bench

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/redis/apiv1/redispb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
)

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
		if l.Batch > 0 {
			req.Header.Set("Content-Type", "multipart/mixed; boundary="+boundary)
		}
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
		if l.Batch > 0 {
			_, err = io.Copy(io.Discard, resp.Body)
		} else {
			err = json.NewDecoder(resp.Body).Decode(&answer)
		}
		if err != nil {
			t.Error(err)
		}
		return answer.SelfLink
	}
	conn, err := grpc.NewClient("redis.googleapis.com:443", grpc.WithTransportCredentials(credentials.NewTLS(nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	disks := func(i int) string {
		return fmt.Sprintf("https://compute.googleapis.com/compute/v1/projects/project-%d/zones/us-central1-a/disks", i%l.Projects)
	}
	disk := func(i int) string { return fmt.Sprintf(`{"name":"data-%d","description":%q}`, i, padding) }
	step := func(i int) {
		switch {
		case l.GRPC:
			_, err := redispb.NewCloudRedisClient(conn).CreateInstance(metadata.AppendToOutgoingContext(t.Context(), "authorization", token), &redispb.CreateInstanceRequest{
				Parent: fmt.Sprintf("projects/project-%d/locations/us-central1", i%l.Projects), InstanceId: fmt.Sprint("cache-", i), Instance: &redispb.Instance{DisplayName: padding},
			})
			if err != nil {
				t.Error(err)
			}
		case l.Batch > 0:
			var body strings.Builder
			for n := i * l.Batch; n < (i+1)*l.Batch; n++ {
				fmt.Fprintf(&body, "--%s\r\nContent-Type: application/http\r\n\r\nPOST %s HTTP/1.1\r\n\r\n%s\r\n", boundary, disks(n), disk(n))
			}
			call(http.MethodPost, "https://compute.googleapis.com/batch/compute/v1", body.String()+"--"+boundary+"--\r\n")
		case l.Reads:
			call(http.MethodGet, disks(i), "")
		case l.Polls:
			call(http.MethodGet, call(http.MethodPost, disks(i), disk(i)), "")
		default:
			call(http.MethodPost, disks(i), disk(i))
		}
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 16 {
		workers.Go(func() {
			for i := int(next.Add(1)); i <= l.Calls/max(l.Batch, 1) && !t.Failed(); i = int(next.Add(1)) {
				step(i)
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
