package apiurl_test

import (
	"net/url"
	"testing"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

func TestHostsAreRecognisedMoreWidelyThanTheyAreTrusted(t *testing.T) {
	for _, tc := range []struct {
		host, service string // the service is empty if the host is not Google's
		trusted       bool
	}{
		{"redis.googleapis.com", "redis", true},
		{"REDIS.GoogleAPIs.com.:443", "redis", true},
		{"redis.googleapis.com:8443", "redis", false},
		{"us-central1-aiplatform-corp.p.googleapis.com", "aiplatform", true},
		{"northamerica-northeast2-run-vpc1.p.googleapis.com", "run", true},
		{"europe-west4-aiplatform-my-endpoint.p.googleapis.com", "aiplatform", true},
		{"eu-documentai-vpc1.p.googleapis.com", "documentai", true},
		{"global-dialogflow-corp.p.googleapis.com", "dialogflow", true},
		{"redis-vpc1-prod.p.googleapis.com", "redis", true},
		{"oauth2-corp.p.googleapis.com", "oauth2", true},
		{"ml-corp.p.googleapis.com", "ml", true},
		{"redis.us-east1.p.rep.googleapis.com", "redis", true},
		{"www.example.com.storage.googleapis.com", "storage", true},
		{"redis.s3nsapis.fr", "redis", false},
		{"Redis.Example-Universe.GOOG.", "redis", false},
		{"u-germany-northeast1-run.apis-berlin-build0.goog", "run", false},
		{"u-france-east1-run-corp.p.s3nsapis.fr", "run", false},
		{"redis.endpoints.my-project.cloud.goog", "", false},
		{"gke-1234.us-central1.gke.goog", "", false},
		{"12.us-central1-34.prediction.vertexai.goog", "", false},
		{"example-com.translate.goog", "", false},
		{"redis.mtls.example-universe.goog", "redis", false},
		{"redis.goog", "", false},
		{"redis.example.com", "", false},
		{"redis.googleapis.com.example.com", "", false},
		{"redis.notgoogleapis.com", "", false},
		{"redis.googleapİs.com", "", false},
		{"[::1]:443", "", false},
	} {
		u := &url.URL{Scheme: "https", Host: tc.host, Path: "/v1/projects/p"}
		google := tc.service != ""
		if got, known := apiurl.Service(u); known != google || known && got != tc.service {
			t.Errorf("%s is %q (known %t), want %q", tc.host, got, known, tc.service)
		}
		if got := apiurl.OnGoogleHost(u); got != google {
			t.Errorf("OnGoogleHost(%s) = %t", tc.host, got)
		}
		if got := apiurl.IsGoogle(u); got != tc.trusted {
			t.Errorf("IsGoogle(%s) = %t", tc.host, got)
		}
	}
}

func TestOnlyCloudRunsNamespacesAreProjects(t *testing.T) {
	for path, want := range map[string]string{
		"/apis/serving.knative.dev/v1/namespaces/p/services/s":      "p",
		"/apis/run.googleapis.com/v1/namespaces/123/jobs/j:run":     "123",
		"/apis/domains.cloudrun.com/v1/namespaces/p/domainmappings": "p",
		"/apis/serving.knative.dev/v1/namespaces/-/services":        "",
		"/apis/apps/v1/namespaces/default/deployments":              "",
		"/v1/projects/p/locations/l/namespaces/n/services":          "p",
	} {
		if got, _ := apiurl.Scope(path); got != want {
			t.Errorf("%s is in the project %q, want %q", path, got, want)
		}
	}
}
