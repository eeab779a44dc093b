package gcptest_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	project  = "demo"
	region   = "us-central1"
	zone     = "us-central1-a"
	diskName = "projects/demo/zones/us-central1-a/disks/data"
	root     = "https://compute.googleapis.com/compute/v1/projects/demo/"
	disksURL = root + "zones/us-central1-a/disks"
)

var everything gcptest.Match

// onFake runs f on virtual time, with a new fake and a Compute client for it.
func onFake(t *testing.T, f func(*testing.T, *gcptest.Server, *compute.Service)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cloud := new(gcptest.Server)
		f(t, cloud, must(compute.NewService(t.Context(), option.WithHTTPClient(cloud.Client()))))
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from %s", want, got)
		}
	}
}

func refused(t *testing.T, err error, status int, reason string) {
	t.Helper()
	var e *googleapi.Error
	ok := errors.As(err, &e)
	if !ok || e.Code != status || !strings.Contains(e.Body, `"`+reason+`"`) {
		t.Errorf("got error %v, want %d %s", err, status, reason)
	}
}

func errOf[T any](_ T, err error) error { return err }

func seed(t *testing.T, cloud *gcptest.Server, name, body string) {
	t.Helper()
	if err := cloud.Seed(name, body); err != nil {
		t.Fatal(err)
	}
}

func statusOf(cloud *gcptest.Server, name string) string {
	if r, ok := cloud.Resource(name); ok {
		return r.Status
	}
	return "absent"
}

type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

// send makes one request. The header alternates names and values.
func send(client *http.Client, method, url, body string, header ...string) answer {
	req := must(http.NewRequest(method, url, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	resp, err := client.Do(req)
	if err != nil {
		return answer{err: err}
	}
	data, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(data), errors.Join(err, resp.Body.Close())}
}

func get(cloud *gcptest.Server, url string, header ...string) answer {
	return send(cloud.Client(), http.MethodGet, url, "", header...)
}

func insertDisk(svc *compute.Service, name string) *compute.DisksInsertCall {
	return svc.Disks.Insert(project, zone, &compute.Disk{Name: name, SizeGb: 10})
}
