package routes_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

func TestDescribingAGETDoesNotAllocate(t *testing.T) {
	for _, link := range []string{
		"https://compute.googleapis.com/compute/v1/projects/p/zones/z/disks/d",
		"https://us-central1-aiplatform-corp.p.googleapis.com:443/v1/projects/p/locations/l/models/",
		"https://run.example-universe.goog/apis/serving.knative.dev/v1/namespaces/p/services",
		"https://retail.googleapis.com/v2/projects/p/locations/l/catalogs/c/userEvents:collect",
		"https://gateway.example.com/gcp/v1/folders/1",
		"https://app.run.app/",
		"http://[::1]:1/bucket/object",
	} {
		u, err := url.Parse(link)
		if err != nil {
			t.Fatal(err)
		}
		if n := testing.AllocsPerRun(10, func() { apicall.Describe(apicall.Request{Verb: http.MethodGet, URL: u}) }); n > 0 {
			t.Errorf("%s: %v allocations", link, n)
		}
	}
}
