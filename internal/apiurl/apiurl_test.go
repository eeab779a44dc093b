package apiurl_test

import (
	"net/url"
	"testing"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

func TestService(t *testing.T) {
	for link, want := range map[string]string{
		"https://COMPUTE.googleapis.com:443/":              "compute",
		"https://compute.mtls.googleapis.com/":             "compute",
		"https://compute-corp.p.googleapis.com/":           "compute",
		"https://www-corp.p.googleapis.com/compute/v1":     "compute",
		"https://www.googleapis.com/upload/storage/v1/b":   "storage",
		"https://www.googleapis.com/calendar/v3":           "calendar",
		"https://my-bucket.storage.googleapis.com/o":       "storage",
		"https://us-central1-aiplatform.googleapis.com/v1": "aiplatform",
		"https://redis.us-east1.rep.googleapis.com/v1":     "redis",
		"http://127.0.0.1:1/sql/v1beta4":                   "sqladmin",
		"http://127.0.0.1:1/v1/projects/p":                 "127.0.0.1:1",
	} {
		u, _ := url.Parse(link)
		if got, known := apiurl.Service(u); got != want || known == (want == u.Host) {
			t.Errorf("%s is %q (known %t), want %q", link, got, known, want)
		}
	}
}

func TestShape(t *testing.T) {
	for path, want := range map[string]string{
		"/compute/v1/projects/p/global/networks/n/addPeering": "projects/*/global/networks/*/addPeering",
		"/v1/projects/p/serviceAccounts":                      "projects/*/serviceAccounts",
		"/v1/projects/p/serviceAccounts/a:disable":            "projects/*/serviceAccounts/*:disable",
		"/v1/projects/example.com:p/topics":                   "projects/*/topics",
		"/upload/storage/v1/b/bucket/o":                       "b/*/o",
	} {
		if got := apiurl.Shape(path); got != want {
			t.Errorf("%s has the shape %q, want %q", path, got, want)
		}
	}
}

func TestFilterKeepsWhatURLValuesWouldLose(t *testing.T) {
	got := apiurl.Filter("z=1&%24fields=a&$alt=json;enum-encoding=int&a", func(name string) bool { return name != "$fields" })
	if want := "z=1&$alt=json;enum-encoding=int&a"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
