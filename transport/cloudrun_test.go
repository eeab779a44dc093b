package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/api/option"
	runv1 "google.golang.org/api/run/v1"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	runHost         = "https://us-central1-run.googleapis.com"
	runServicesPath = "/apis/serving.knative.dev/v1/namespaces/p/services"
	runJobsPath     = "/apis/run.googleapis.com/v1/namespaces/p/jobs"
	runServiceURL   = runHost + runServicesPath + "/api"

	runReady   = `{"type":"Ready","status":"True"}`
	runWorking = `{"type":"Ready","status":"Unknown","message":"Deploying"}`
	runBroken  = `{"type":"Ready","status":"False","reason":"ContainerMissing","message":"Image not found"}`
)

// runService returns a service whose conditions are about the observed generation.
func runService(generation, observed int, conditions string) string {
	return fmt.Sprintf(`{"apiVersion":"serving.knative.dev/v1","kind":"Service",`+
		`"metadata":{"name":"api","namespace":"123456789012","uid":"u-1","generation":%d},`+
		`"spec":{},"status":{"observedGeneration":%d,"conditions":[%s]}}`, generation, observed, conditions)
}

func runResource(kind, service string) string {
	return strings.NewReplacer("serving.knative.dev", "run.googleapis.com", `"Service"`, `"`+kind+`"`).Replace(service)
}

func runWithMetadata(service, member string) string {
	return strings.Replace(service, `"metadata":{`, `"metadata":{`+member+`,`, 1)
}

// runEnding names how a call ended.
func runEnding(got result) string {
	switch {
	case errors.As(got.err, new(*opwatch.UnknownError)):
		return "unknown"
	case got.status == http.StatusFailedDependency:
		return "failed"
	case got.status == http.StatusOK:
		return "ok"
	}
	return got.text()
}

func TestACloudRunReplaceEndsWithItsOwnGeneration(t *testing.T) {
	accepted, working, ready := ok(runService(2, 1, runReady)), ok(runService(2, 2, runWorking)), ok(runService(2, 2, runReady))
	missing, forbidden := apiError(404, "notFound", "no such service"), apiError(403, "forbidden", "run.services.get denied")
	recreated := ok(strings.Replace(ready.body, "u-1", "u-2", 1))
	for _, c := range []struct {
		name    string
		answers []reply
		ending  string
		says    string // in the error, or in a warning
		most    time.Duration
	}{
		{"it becomes ready", []reply{accepted, accepted, working, ready}, "ok", "", 10 * time.Second},
		{"the generation before it had failed", []reply{ok(runService(2, 1, runBroken)), ok(runService(2, 1, runBroken)), ready}, "ok", "", 10 * time.Second},
		{"a read lags behind it", []reply{accepted, ok(runService(1, 1, runReady)), ready}, "ok", "", 10 * time.Second},
		{"it has no conditions yet", []reply{accepted, ok(runService(2, 2, "")), ready}, "ok", "", 10 * time.Second},
		{"only a part is ready", []reply{accepted, ok(runService(2, 2, `{"type":"RoutesReady","status":"True"},`+runWorking)), ready}, "ok", "", 10 * time.Second},
		{"it changes nothing", []reply{ready}, "ok", "", 0},
		{"its answer is cut", []reply{{status: 200, body: accepted.body[:len(accepted.body)-9], cut: io.ErrUnexpectedEOF}, ready}, "ok", "", 10 * time.Second},
		{"it is large", []reply{ok(strings.Replace(accepted.body, `"spec":{}`, `"spec":"`+strings.Repeat("x", 3<<20)+`"`, 1)), ready}, "ok", "", 10 * time.Second},
		{"it is ready with a warning", []reply{accepted, ok(runService(2, 2, runReady+`,{"type":"X","status":"False","severity":"Warning","message":"old runtime"}`))},
			"ok", "old runtime", 10 * time.Second},
		{"it fails", []reply{accepted, working, ok(runService(2, 2, runBroken))}, "failed", "ContainerMissing: Image not found", 10 * time.Second},
		{"only a part says why it failed", []reply{accepted, ok(runService(2, 2, `{"type":"Retry","status":"False","severity":"Info","message":"no"},`+
			`{"type":"Ready","status":"False"},{"type":"RoutesReady","status":"False","reason":"R","message":"m"}`))}, "failed", "R: m", 10 * time.Second},
		{"nothing says why it failed", []reply{accepted, ok(runService(2, 2, `{"type":"Ready","status":"False"}`))}, "failed", "Ready condition is False", 10 * time.Second},
		{"it is ready before a later one is begun", []reply{accepted, ok(runService(3, 2, runReady))}, "ok", "", 10 * time.Second},
		{"a later one becomes ready", []reply{accepted, ok(runService(3, 3, runWorking)), ok(runService(3, 3, runReady))}, "ok", "SUPERSEDED", 10 * time.Second},
		{"a later one fails", []reply{accepted, ok(runService(3, 3, runBroken))}, "unknown", "generation 3 has replaced it, and failed: ContainerMissing", 10 * time.Second},
		{"it is not found at first", []reply{accepted, missing, missing, ready}, "ok", "", 10 * time.Second},
		{"a read shows an earlier service of that name", []reply{accepted, recreated, ready}, "ok", "", 10 * time.Second},
		{"it is deleted", []reply{accepted, working, missing}, "unknown", "404", 90 * time.Second},
		{"it is being deleted", []reply{accepted, ok(runWithMetadata(working.body, `"deletionTimestamp":"2030-01-01T00:00:00Z"`))}, "unknown", "deleted", 10 * time.Second},
		{"it is deleted and made again", []reply{accepted, recreated}, "unknown", "another has its name", time.Minute},
		{"a read brings something else", []reply{accepted, ok(`{}`)}, "unknown", "not this operation", time.Minute},
		{"the caller may not read it", []reply{accepted, forbidden}, "ok", "READINESS_UNCHECKED", 2 * time.Second},
		{"the caller may no longer read it", []reply{accepted, working, forbidden}, "unknown", "403", time.Minute},
		{"a read is over quota", []reply{accepted, rateLimited, ready}, "ok", "", 2 * time.Minute},
	} {
		virtual(t, c.name, func(t *testing.T) {
			var warnings []opwatch.Problem
			base := play(c.answers...)
			got := do(transport.New(base, transport.OnProgress(func(op opwatch.Operation) { warnings = op.Warnings })),
				request(t.Context(), http.MethodPut, runServiceURL, "{}"))
			if ending := runEnding(got); ending != c.ending || len(base.sent) < len(c.answers) {
				t.Fatalf("%.300s after %d requests: %.300s", ending, len(base.sent), got.text())
			}
			wantBetween(t, got.took, 0, c.most)
			if c.ending != "ok" {
				wantText(t, got.text(), c.says)
				return
			}
			wantText(t, fmt.Sprint(warnings), c.says)
			read := slices.DeleteFunc(slices.Clone(c.answers), func(r reply) bool { return r.status != http.StatusOK })
			if got.body != read[len(read)-1].body || c.says == "" && len(warnings) > 0 {
				t.Errorf("got %.300s with warnings %v", got.body, warnings)
			}
		})
	}
}

func TestWhichCloudRunCallsAreWaitedFor(t *testing.T) {
	const (
		located, pools    = "/v1/projects/p/locations/us-central1/services", "/apis/run.googleapis.com/v1/namespaces/p/workerpools"
		emulator, cluster = "http://127.0.0.1:1", "https://cluster.example.com:6443"
	)
	service := runService(1, 0, "")
	job, pool, named := runResource("Job", service), runResource("WorkerPool", service), strings.Replace(service, "123456789012", "p", 1)
	for _, c := range []struct{ name, method, host, path, first, poll string }{
		{"a create", "POST", runHost, runServicesPath + "?alt=json", service, runServicesPath + "/api"},
		{"a create with a field mask", "POST", runHost, runServicesPath + "?fields=metadata", service, runServicesPath + "/api"},
		{"a create by location", "POST", "https://run.googleapis.com", located, service, located + "/api"},
		{"a replace by location", "PUT", "https://run.googleapis.com", located + "/api", service, located + "/api"},
		{"a new job", "POST", runHost, runJobsPath, job, runJobsPath + "/api"},
		{"a replaced job", "PUT", runHost, runJobsPath + "/api", job, runJobsPath + "/api"},
		{"a new worker pool", "POST", runHost, pools, pool, pools + "/api"},
		{"a replaced worker pool", "PUT", runHost, pools + "/api", pool, pools + "/api"},
		{"a regional endpoint", "POST", "https://run.us-central1.rep.googleapis.com", runServicesPath, service, runServicesPath + "/api"},
		{"an emulator that gives a project's number", "POST", emulator, runServicesPath, service, runServicesPath + "/api"},
		{"an emulator on a path that Knative lacks", "POST", emulator, located, named, located + "/api"},
		{"a gateway", "POST", "https://example.com", "/gcp" + runServicesPath, service, "/gcp" + runServicesPath + "/api"},

		{"a dry run", "POST", runHost, runServicesPath + "?dryRun=all", service, ""},
		{"a delete", "DELETE", runHost, runServicesPath + "/api", `{"kind":"Status","status":"Success"}`, ""},
		{"a domain mapping", "POST", runHost, "/apis/domains.cloudrun.com/v1/namespaces/p/domainmappings", runResource("DomainMapping", service), ""},
		{"a job's run", "POST", runHost, runJobsPath + "/api:run", runResource("Execution", service), ""},
		{"a job of v1alpha1, which runs when it is made", "POST", runHost, strings.Replace(runJobsPath, "v1", "v1alpha1", 1), job, ""},
		{"Knative", "POST", cluster, runServicesPath, named, ""},
		{"Knative in a namespace of digits", "POST", cluster, runServicesPath, runWithMetadata(service, `"managedFields":[]`), ""},
		{"Knative behind Connect Gateway", "POST", "https://connectgateway.googleapis.com", "/v1/projects/1/locations/global/gkeMemberships/m" + runServicesPath, service, ""},
		{"a stub that echoes", "POST", emulator, located, `{"kind":"Service","metadata":{"name":"api"}}`, ""},
	} {
		virtual(t, c.name, func(t *testing.T) {
			last := strings.Replace(c.first, `0,"conditions":[]`, `1,"conditions":[`+runReady+`]`, 1)
			base := play(ok(c.first), ok(last))
			got := do(transport.New(base), request(t.Context(), c.method, c.host+c.path, "{}"))
			var polls []string
			for _, s := range base.sent[1:] {
				polls = append(polls, s.Method+" "+s.URL.Scheme+"://"+s.URL.Host+s.URL.Path)
			}
			want, wantPolls := last, []string{"GET " + c.host + c.poll}
			if c.poll == "" {
				want, wantPolls = c.first, nil
			}
			if got.body != want || !slices.Equal(polls, wantPolls) {
				t.Errorf("got %s after %q", got.text(), polls)
			}
		})
	}
}

func TestACloudRunNameSendsNoRequestElsewhere(t *testing.T) {
	for _, name := range []string{"../../x", "a/b", "a?b", ".."} {
		synctest.Test(t, func(t *testing.T) {
			base := play(ok(strings.Replace(runService(1, 0, ""), `"api"`, `"`+name+`"`, 1)))
			if got := post(t.Context(), transport.New(base), runHost+runServicesPath, "{}"); runEnding(got) != "unknown" || len(base.sent) != 1 {
				t.Errorf("%s: %d requests, and got %s", name, len(base.sent), got.text())
			}
		})
	}
}

func TestCallOptionsOnACloudRunDeployment(t *testing.T) {
	accepted, working, broken := runService(2, 1, runReady), runService(2, 2, runWorking), runService(2, 2, runBroken)
	for name, c := range map[string]struct {
		option    transport.CallOption
		want      string
		unsettled bool
	}{
		"NoWait":               {transport.NoWait(), accepted, false},
		"ResendOnly":           {transport.ResendOnly(), accepted, false},
		"WithoutReadiness":     {transport.WithoutReadiness(), accepted, false},
		"KeepFailedOperations": {transport.KeepFailedOperations(), broken, false},
		"HandBackAfter":        {transport.HandBackAfter(2 * time.Second), working, true},
	} {
		virtual(t, name, func(t *testing.T) {
			base := play(slices.Concat([]reply{ok(accepted)}, slices.Repeat([]reply{ok(working)}, 5), []reply{ok(broken)})...)
			got := do(transport.New(base, c.option), request(t.Context(), http.MethodPut, runServiceURL, "{}"))
			if got.status != http.StatusOK || got.body != c.want || c.unsettled != (got.header.Get(transport.UnsettledHeader) != "") {
				t.Errorf("got %v %s", got.header, got.text())
			}
		})
	}
}

func TestAResumedCloudRunDeploymentKeepsItsGeneration(t *testing.T) {
	stale, ready := ok(runService(1, 1, runReady)), ok(runService(2, 2, runReady))
	for name, c := range map[string]struct {
		answers []reply
		says    string
	}{
		"it is ready":              {[]reply{stale, ready}, "<nil>"},
		"it has failed":            {[]reply{stale, ok(runService(2, 2, runBroken))}, "(replace namespaces/p/services/api) failed: ContainerMissing"},
		"another has its name":     {[]reply{ok(strings.Replace(ready.body, "u-1", "u-2", 1))}, "unknown"},
		"the resumer may not read": {[]reply{apiError(403, "forbidden", "denied")}, "unknown"},
	} {
		virtual(t, name, func(t *testing.T) {
			got := do(transport.New(play(ok(runService(2, 1, runReady))), transport.WaitLimit(time.Minute)),
				request(t.Context(), http.MethodPut, runServiceURL, "{}"))
			var unknown *opwatch.UnknownError
			if !errors.As(got.err, &unknown) {
				t.Fatalf("got %s", got.text())
			}
			base := play(c.answers...)
			_, err := (&opwatch.Watcher{Transport: base}).Resume(t.Context(), unknown.Operation.Token())
			wantText(t, fmt.Sprint(err), c.says)
			if len(base.sent) < len(c.answers) || base.sent[0].URL.String() != runServiceURL {
				t.Errorf("%d requests, the first to %s", len(base.sent), base.sent[0].URL)
			}
		})
	}
}

func TestACloudRunExecutionIsAWorkload(t *testing.T) {
	execution := func(conditions string) reply { return ok(runResource("Execution", runService(1, 1, conditions))) }
	for status, want := range map[string]string{"True": "ok", "False": "failed"} {
		virtual(t, want, func(t *testing.T) {
			base := play(execution(""), execution(runReady+`,{"type":"Completed","status":"Unknown"}`), execution(`{"type":"Completed","status":"`+status+`"}`))
			got := post(t.Context(), transport.New(base, transport.WaitForWorkloads(), transport.WithoutReadiness()), runHost+runJobsPath+"/j:run", "{}")
			if runEnding(got) != want || len(base.sent) != 3 || base.sent[1].URL.Path != "/apis/run.googleapis.com/v1/namespaces/p/executions/api" {
				t.Errorf("%d requests, and got %s", len(base.sent), got.text())
			}
		})
	}
}

func TestCloudRunsOwnClientGetsTheDeployedService(t *testing.T) {
	named := func(service string) reply { return ok(strings.Replace(service, "123456789012", "p", 1)) }
	base := play(named(runService(1, 0, "")), named(runService(1, 1, runReady)), named(runService(2, 1, runReady)), named(runService(2, 2, runBroken)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		resp, _ := base.RoundTrip(r)
		defer func() { _ = resp.Body.Close() }()
		_, _ = io.Copy(w, resp.Body)
	}))
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client, err := runv1.NewService(ctx, option.WithEndpoint(server.URL), option.WithHTTPClient(&http.Client{Transport: transport.New(server.Client().Transport)}))
	must(t, err)

	service, err := client.Namespaces.Services.Create("namespaces/p", &runv1.Service{Metadata: &runv1.ObjectMeta{Name: "api"}}).Context(ctx).Do()
	must(t, err)
	if service.Status.ObservedGeneration != 1 || service.Status.Conditions[0].Status != "True" {
		t.Fatalf("got %+v", service.Status)
	}
	_, err = client.Namespaces.Services.ReplaceService("namespaces/p/services/api", service).Context(ctx).Do()
	op, failed := opwatch.FailedOperation(err)
	if !failed || op.Errors[0].Code != "ContainerMissing" || op.Target != "namespaces/p/services/api" || op.Project != "p" {
		t.Errorf("got %+v from %v", op, err)
	}
}
