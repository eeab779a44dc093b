package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

// expectEachChangeOnce fails unless the cloud applied the program's six changes, and no more.
func expectEachChangeOnce(t *testing.T, cloud *gcptest.Server) {
	t.Helper()
	var actions []string
	for _, op := range cloud.Operations(gcptest.Match{}) {
		actions = append(actions, op.Request.Action)
	}
	const want = "[projects.create services.enable topics.create serviceAccounts.create projects.setIamPolicy keys.create]"
	if got := fmt.Sprint(actions); got != want {
		t.Errorf("the cloud applied %s, want %s", got, want)
	}
	if policy, _ := cloud.Resource(project + "/iamPolicy"); !strings.Contains(string(policy.JSON), "serviceAccount:checkout@") {
		t.Errorf("the policy lacks the account: %s", policy.JSON)
	}
}

func TestTheProgramNeedsTheTransport(t *testing.T) {
	for _, tt := range []struct {
		name, args, fails string
		atLeast           time.Duration
	}{
		{name: "with it", atLeast: 40 * time.Second},
		{name: "with it, on the lag alone", args: "-instant", atLeast: 40 * time.Second},
		{name: "without it", args: "-without", fails: "enabling Pub/Sub: googleapi: Error 403"},
		{name: "without it, on the lag alone", args: "-without -instant", fails: "creating the topic: googleapi: Error 403: Cloud Pub/Sub API has not been used"},
		{name: "without it, where nothing takes time", args: "-without -instant -lag 0"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, start := new(gcptest.Server), time.Now()
				err := run(t.Context(), cloud, strings.Fields(tt.args), io.Discard)
				if tt.fails != "" {
					if !strings.HasPrefix(fmt.Sprint(err), tt.fails) {
						t.Errorf("got %v, want %s", err, tt.fails)
					}
					return
				}
				if err != nil {
					t.Fatal(err)
				}
				expectEachChangeOnce(t, cloud)
				if took := time.Since(start); took < tt.atLeast || took > 2*tt.atLeast {
					t.Errorf("it took %v, want from %v to twice that", took, tt.atLeast)
				}
			})
		})
	}
}

// One lag can hide another: the API's outlasts the project's.
func TestEachLagAloneIsWaitedOut(t *testing.T) {
	for action, fails := range map[string]string{
		"projects.create":        "creating the topic: googleapi: Error 400",
		"services.enable":        "creating the topic: googleapi: Error 403",
		"serviceAccounts.create": "granting the role: googleapi: Error 400",
	} {
		t.Run(action, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				newCloud := func() *gcptest.Server {
					cloud := new(gcptest.Server)
					cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: gcptest.Immediately})
					cloud.SetLag(gcptest.Match{Action: action}, 20*time.Second)
					return cloud
				}
				if err := setUp(t.Context(), newCloud().Client(), func(string) {}); !strings.HasPrefix(fmt.Sprint(err), fails) {
					t.Errorf("without the transport: got %v, want %s", err, fails)
				}
				cloud := newCloud()
				if err := setUp(t.Context(), &http.Client{Transport: transport.New(cloud)}, func(string) {}); err != nil {
					t.Fatal(err)
				}
				expectEachChangeOnce(t, cloud)
			})
		})
	}
}
