package gcptest_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	projectsv1 "google.golang.org/api/cloudresourcemanager/v1"
	projectsv3 "google.golang.org/api/cloudresourcemanager/v3"
	"google.golang.org/api/iam/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/pubsub/v1"
	"google.golang.org/api/serviceusage/v1"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	freshProject = "projects/fresh-one"
	robotEmail   = "robot-1@demo.iam.gserviceaccount.com"
	robotName    = "projects/demo/serviceAccounts/" + robotEmail
)

// setupClients are Google's clients for the APIs that set a project up.
type setupClients struct {
	cloud    *gcptest.Server
	v1       *projectsv1.Service
	v3       *projectsv3.Service
	usage    *serviceusage.Service
	accounts *iam.ProjectsServiceAccountsService
	topics   *pubsub.ProjectsTopicsService
}

func newSetupClients(t *testing.T, cloud *gcptest.Server, opts ...option.ClientOption) setupClients {
	ctx := t.Context()
	return setupClients{
		cloud, must(projectsv1.NewService(ctx, opts...)), must(projectsv3.NewService(ctx, opts...)),
		must(serviceusage.NewService(ctx, opts...)), must(iam.NewService(ctx, opts...)).Projects.ServiceAccounts,
		must(pubsub.NewService(ctx, opts...)).Projects.Topics,
	}
}

// onSetup runs f on virtual time, with Google's hosts and again with one host for all.
func onSetup(t *testing.T, f func(*testing.T, setupClients)) {
	t.Helper()
	for name, opts := range map[string][]option.ClientOption{"by host": nil, "by path": {option.WithEndpoint("http://127.0.0.1/")}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := new(gcptest.Server)
				f(t, newSetupClients(t, cloud, append(opts, option.WithHTTPClient(cloud.Client()))...))
			})
		})
	}
}

func (g setupClients) createFresh() *projectsv3.Operation {
	return must(g.v3.Projects.Create(&projectsv3.Project{ProjectId: "fresh-one", DisplayName: "Fresh", Parent: "folders/7"}).Do())
}

func (g setupClients) createRobot() *iam.ServiceAccount {
	return must(g.accounts.Create("projects/demo", &iam.CreateServiceAccountRequest{AccountId: "robot-1"}).Do())
}

func (g setupClients) grant(etag, member string) (*projectsv3.Policy, error) {
	return g.v3.Projects.SetIamPolicy("projects/demo", &projectsv3.SetIamPolicyRequest{Policy: &projectsv3.Policy{
		Etag: etag, Bindings: []*projectsv3.Binding{{Role: "roles/viewer", Members: []string{member}}},
	}}).Do()
}

func (g setupClients) policy() *projectsv1.Policy {
	return must(g.v1.Projects.GetIamPolicy("demo", &projectsv1.GetIamPolicyRequest{}).Do())
}

func TestAProjectIsMadeAndDeletedInEitherVersion(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		refused(t, errOf(g.v3.Projects.Get(freshProject).Do()), 403, "forbidden")
		op := g.createFresh()
		refused(t, errOf(g.v3.Projects.Get(freshProject).Do()), 403, "forbidden")
		refused(t, errOf(g.usage.Services.List(freshProject).Do()), 403, "forbidden")
		refused(t, errOf(g.v1.Projects.Create(&projectsv1.Project{ProjectId: "fresh-one"}).Do()), 409, "alreadyExists")
		refused(t, errOf(g.v1.Projects.Create(&projectsv1.Project{ProjectId: "Bad"}).Do()), 400, "badRequest")
		old := must(g.v1.Projects.Create(&projectsv1.Project{
			ProjectId: "fresh-two", Name: "Two", Parent: &projectsv1.ResourceId{Type: "organization", Id: "8"},
		}).Do())
		equal(t, "done at once", must(g.v3.Operations.Get(op.Name).Do()).Done, false)
		time.Sleep(time.Second)

		number := projectNumber("fresh-one")
		contains(t, string(must(g.v3.Operations.Get(op.Name).Do()).Response),
			`v3.Project"`, `"name":"projects/`+number+`"`, `"projectId":"fresh-one"`, `"state":"ACTIVE"`)
		contains(t, string(must(g.v1.Operations.Get(old.Name).Do()).Response),
			`v1.Project"`, `"projectNumber":"`+projectNumber("fresh-two")+`"`, `"projectId":"fresh-two"`, `"lifecycleState":"ACTIVE"`)
		one, two := must(g.v1.Projects.Get(number).Do()), must(g.v3.Projects.Get("projects/fresh-two").Do())
		equal(t, "v3's in v1", fmt.Sprint(one.Name, " ", one.Parent.Type, one.Parent.Id), "Fresh folder7")
		equal(t, "v1's in v3", two.DisplayName+" "+two.Parent, "Two organizations/8")

		must(g.v1.Projects.Delete("fresh-two").Do())
		refused(t, errOf(g.v1.Projects.Delete("fresh-two").Do()), 400, "FAILED_PRECONDITION")
		op = must(g.v3.Projects.Delete("projects/" + number).Do())
		equal(t, "while it is deleted", statusOf(g.cloud, freshProject), "ACTIVE")
		time.Sleep(time.Second)
		contains(t, string(must(g.v3.Operations.Get(op.Name).Do()).Response), "DELETE_REQUESTED")
		equal(t, "afterwards", must(g.v3.Projects.Get(freshProject).Do()).State, "DELETE_REQUESTED")
		refused(t, errOf(g.accounts.List(freshProject).Do()), 403, "forbidden")
	})
}

func TestOnlyANewProjectStartsWithItsAPIsDisabled(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		g.createFresh()
		seed(t, g.cloud, "projects/seeded", "")
		time.Sleep(time.Second)
		must(g.topics.List("projects/demo").Do())
		must(g.topics.List("projects/seeded").Do())
		refused(t, errOf(g.topics.List(freshProject).Do()), 403, "projects/"+projectNumber("fresh-one"))
		listed := func() (titles []string) {
			for _, s := range must(g.usage.Services.List(freshProject).Filter("state:ENABLED").Do()).Services {
				titles = append(titles, strings.TrimSuffix(s.Config.Name, ".googleapis.com"))
			}
			return titles
		}
		equal(t, "at first", fmt.Sprint(listed()), "[cloudresourcemanager iam serviceusage]")

		batch := &serviceusage.BatchEnableServicesRequest{ServiceIds: []string{"pubsub.googleapis.com", "run.googleapis.com"}}
		op := must(g.usage.Services.BatchEnable(freshProject, batch).Do())
		const api = freshProject + "/services/pubsub.googleapis.com"
		equal(t, "meanwhile", must(g.usage.Services.Get(api).Do()).State, "DISABLED")
		time.Sleep(time.Second)
		contains(t, string(must(g.usage.Operations.Get(op.Name).Do()).Response), `"name":"projects/`+projectNumber("fresh-one")+`/services/run.googleapis.com"`)
		equal(t, "afterwards", fmt.Sprint(listed()), "[cloudresourcemanager iam pubsub run serviceusage]")
		must(g.topics.List(freshProject).Do())
		again := must(g.usage.Services.Enable(api, nil).Do())
		equal(t, "enabling it again", fmt.Sprint(again.Name, " ", again.Done), "operations/noop.DONE_OPERATION true")

		const demoAPI = "projects/demo/services/pubsub.googleapis.com"
		must(g.usage.Services.Disable(demoAPI, nil).Do())
		time.Sleep(time.Second)
		refused(t, errOf(g.topics.List("projects/demo").Do()), 403, "SERVICE_DISABLED")
		refused(t, errOf(g.usage.Services.Disable(demoAPI, nil).Do()), 400, "FAILED_PRECONDITION")
		refused(t, errOf(g.usage.Services.Enable("projects/demo/services/pubsub", nil).Do()), 403, "forbidden")
	})
}

func TestAnAPIMustBeEnabledInTheProjectThatIsCharged(t *testing.T) {
	for _, tt := range []struct {
		name, url, payer string
		status           int
	}{
		{"the resource's project", disksURL, "other", 403},
		{"a resource-based API ignores the quota project", strings.Replace(disksURL, "demo", "other", 1), "demo", 200},
		{"the quota project", "https://sqladmin.googleapis.com/v1/projects/other/instances", "demo", 403},
		{"the quota project by number", "https://sqladmin.googleapis.com/v1/projects/other/instances", projectNumber("demo"), 403},
		{"another quota project", "https://sqladmin.googleapis.com/v1/projects/demo/instances", "other", 200},
		{"an API that the fake lacks", "https://run.googleapis.com/v2/projects/demo/locations/l/services", "", 403},
		{"a path that tells no API", "http://127.0.0.1/v1/projects/demo/instances/i/databases", "", 404},
	} {
		t.Run(tt.name, func(t *testing.T) {
			cloud := new(gcptest.Server)
			for _, api := range []string{"compute", "sqladmin", "run"} {
				seed(t, cloud, "projects/demo/services/"+api+".googleapis.com", `{"state":"DISABLED"}`)
			}
			equal(t, "status", get(cloud, tt.url, "X-Goog-User-Project", tt.payer).status, tt.status)
		})
	}
}

func TestAnAccountAnswersToEachOfItsNames(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		robot := g.createRobot()
		refused(t, errOf(g.accounts.Create("projects/demo", &iam.CreateServiceAccountRequest{AccountId: "robot-1"}).Do()), 409, "alreadyExists")
		refused(t, errOf(g.accounts.Create("projects/demo", &iam.CreateServiceAccountRequest{AccountId: "a/b"}).Do()), 400, "badRequest")
		refused(t, errOf(g.accounts.Get("projects/other/serviceAccounts/"+robot.UniqueId).Do()), 404, "notFound")
		for _, name := range []string{
			robotName, "projects/-/serviceAccounts/" + robotEmail,
			"projects/demo/serviceAccounts/" + robot.UniqueId, "projects/-/serviceAccounts/" + robot.UniqueId,
		} {
			equal(t, name, must(g.accounts.Get(name).Do()).Name, robotName)
			key := must(g.accounts.Keys.Create(name, &iam.CreateServiceAccountKeyRequest{}).Do())
			contains(t, string(must(base64.StdEncoding.DecodeString(key.PrivateKeyData))), robotEmail)
			equal(t, "a read's private part", must(g.accounts.Keys.Get(key.Name).Do()).PrivateKeyData, "")
		}
		keys := must(g.accounts.Keys.List(robotName).Do()).Keys
		equal(t, "keys", len(keys), 4)
		must(g.accounts.Keys.Delete(keys[0].Name).Do())
		refused(t, errOf(g.accounts.Keys.Get(keys[0].Name).Do()), 404, "notFound")
		must(g.accounts.SetIamPolicy(robotName, &iam.SetIamPolicyRequest{Policy: &iam.Policy{}}).Do())
		equal(t, "accounts", len(must(g.accounts.List("projects/demo").Do()).Accounts), 1)

		must(g.accounts.Delete("projects/-/serviceAccounts/" + robot.UniqueId).Do())
		equal(t, "what is left", len(g.cloud.Resources()), 0)
		g.createRobot()
		refused(t, errOf(g.accounts.Get("projects/demo/serviceAccounts/"+robot.UniqueId).Do()), 404, "notFound")
	})
}

func TestAPolicyIsGuardedByItsEtag(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		first := g.policy().Etag
		second := must(g.grant(first, "user:a@example.com")).Etag
		refused(t, errOf(g.grant(first, "user:b@example.com")), 409, "ABORTED")
		equal(t, "the etag read back", g.policy().Etag, second)
		must(g.grant("", "user:c@example.com"))
		refused(t, errOf(g.grant(second, "user:b@example.com")), 409, "ABORTED")
		equal(t, "the member", g.policy().Bindings[0].Members[0], "user:c@example.com")

		g.createRobot()
		stale := &iam.SetIamPolicyRequest{Policy: &iam.Policy{Etag: must(g.accounts.GetIamPolicy(robotName).Do()).Etag}}
		must(g.accounts.SetIamPolicy(robotName, stale).Do())
		refused(t, errOf(g.accounts.SetIamPolicy(robotName, stale).Do()), 409, "ABORTED")
		refused(t, errOf(g.accounts.SetIamPolicy(robotName, &iam.SetIamPolicyRequest{}).Do()), 400, "badRequest")
		refused(t, errOf(g.topics.GetIamPolicy("projects/demo/topics/none").Do()), 404, "notFound")
	})
}

func TestAPolicyTakesOnlyAccountsThatExist(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		g.createRobot()
		for _, email := range []string{
			"service-12@compute-system.iam.gserviceaccount.com", "12-compute@developer.gserviceaccount.com", "demo.svc.id.goog[ns/app]", robotEmail,
		} {
			must(g.grant("", "serviceAccount:"+email))
		}
		must(g.accounts.Delete(robotName).Do())
		must(g.grant("", "serviceAccount:"+robotEmail))
		for _, email := range []string{"nobody@demo.iam.gserviceaccount.com", "service-desk@demo.iam.gserviceaccount.com", "a@example.com"} {
			refused(t, errOf(g.grant("", "serviceAccount:"+email)), 400, "Service account "+email+" does not exist.")
		}
	})
}

func TestTheNextCallFailsForExactlyTheLag(t *testing.T) {
	// Each change returns once it has succeeded, with the call that relies on it.
	afterRobot := func(next func(setupClients) error) func(setupClients) func() error {
		return func(g setupClients) func() error {
			g.createRobot()
			return func() error { return next(g) }
		}
	}
	createTopic := func(g setupClients) func() error {
		return func() error { return errOf(g.topics.Create(freshProject+"/topics/news", &pubsub.Topic{}).Do()) }
	}
	for _, tt := range []struct {
		name   string
		match  gcptest.Match
		change func(setupClients) func() error
		status int
		says   string
	}{
		{"an account in a policy", gcptest.Match{Action: "serviceAccounts.create"}, afterRobot(func(g setupClients) error {
			return errOf(g.grant("", "serviceAccount:"+robotEmail))
		}), 400, "INVALID_ARGUMENT"},
		{"an account read", gcptest.Match{Resource: robotEmail}, afterRobot(func(g setupClients) error {
			return errOf(g.accounts.Get(robotName).Do())
		}), 404, "NOT_FOUND"},
		{"an account read in any project", gcptest.Match{Service: "iam"}, afterRobot(func(g setupClients) error {
			return errOf(g.accounts.Get("projects/-/serviceAccounts/" + robotEmail).Do())
		}), 403, "IAM_PERMISSION_DENIED"},
		{"an account's first key", everything, afterRobot(func(g setupClients) error {
			return errOf(g.accounts.Keys.Create(robotName, &iam.CreateServiceAccountKeyRequest{}).Do())
		}), 404, "NOT_FOUND"},
		{"a key", gcptest.Match{Action: "keys.create"}, func(g setupClients) func() error {
			key := must(g.accounts.Keys.Create(g.createRobot().Name, &iam.CreateServiceAccountKeyRequest{}).Do())
			return func() error { return errOf(g.accounts.Keys.Get(key.Name).Do()) }
		}, 404, "NOT_FOUND"},
		{"an API in a batch", gcptest.Match{Resource: "pubsub.googleapis.com"}, func(g setupClients) func() error {
			g.createFresh()
			time.Sleep(time.Second)
			must(g.usage.Services.BatchEnable(freshProject, &serviceusage.BatchEnableServicesRequest{
				ServiceIds: []string{"run.googleapis.com", "pubsub.googleapis.com"},
			}).Do())
			time.Sleep(time.Second)
			return createTopic(g)
		}, 403, "SERVICE_DISABLED"},
		{"a project", gcptest.Match{Action: "projects.create"}, func(g setupClients) func() error {
			g.createFresh()
			time.Sleep(time.Second)
			g.cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
			must(g.usage.Services.Enable(freshProject+"/services/pubsub.googleapis.com", nil).Do())
			return createTopic(g)
		}, 400, "FAILED_PRECONDITION"},
		{"a policy", gcptest.Match{Action: "projects.setIamPolicy"}, func(g setupClients) func() error {
			must(g.grant("", "user:a@example.com"))
			return func() error { return errOf(g.grant(g.policy().Etag, "user:b@example.com")) }
		}, 409, "ABORTED"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			onSetup(t, func(t *testing.T, g setupClients) {
				remove := g.cloud.SetLag(tt.match, time.Minute)
				next := tt.change(g)
				remove()
				refused(t, next(), tt.status, tt.says)
				time.Sleep(time.Minute - time.Nanosecond)
				refused(t, next(), tt.status, tt.says)
				time.Sleep(time.Nanosecond)
				equal(t, "after the lag", next(), nil)
			})
			onSetup(t, func(t *testing.T, g setupClients) { equal(t, "with no lag", tt.change(g)(), nil) })
		})
	}
}

func TestALaggingAccountIsUnlistedButExists(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		g.cloud.SetLag(everything, gcptest.Forever)
		g.createRobot()
		time.Sleep(time.Hour)
		equal(t, "listed", len(must(g.accounts.List("projects/demo").Do()).Accounts), 0)
		refused(t, errOf(g.accounts.Create("projects/demo", &iam.CreateServiceAccountRequest{AccountId: "robot-1"}).Do()), 409, "alreadyExists")
		equal(t, "resources", len(g.cloud.Resources()), 1)
	})
}

func TestPoliciesSpreadInTurn(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		seed(t, g.cloud, "projects/demo/iamPolicy", `{"bindings":[{"role":"roles/owner","members":["0"]}]}`)
		g.cloud.SetLag(everything, 3*time.Second)
		etag, read := g.policy().Etag, ""
		for i := range 6 {
			etag = must(g.grant(etag, fmt.Sprint(i+1))).Etag
			read += g.policy().Bindings[0].Members[0]
			time.Sleep(time.Second)
		}
		equal(t, "what was read", read, "000123")
	})
}

func TestANewProjectLacksAppEnginesAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := &gcptest.Server{Fallback: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
		cloud.SetLag(everything, time.Minute)
		newSetupClients(t, cloud, option.WithHTTPClient(cloud.Client())).createFresh()
		const apps = "https://appengine.googleapis.com/v1/apps"
		statuses := func() string {
			return fmt.Sprint(send(cloud.Client(), http.MethodPost, apps, `{"id":"fresh-one"}`).status,
				send(cloud.Client(), http.MethodPost, apps+"/fresh-one/services/default/versions", "{}").status, get(cloud, apps+"/fresh-one").status)
		}
		time.Sleep(time.Minute)
		equal(t, "during the lag", statuses(), "404 404 200")
		time.Sleep(time.Second)
		equal(t, "after it", statuses(), "200 200 200")
	})
}

func TestRulesAndInspectionCoverSetup(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		g.cloud.Inject(gcptest.Match{Action: "serviceAccounts.create"}, gcptest.Fault{Kind: gcptest.Reset, After: true, Times: 1})
		_, err := g.accounts.Create("projects/demo", &iam.CreateServiceAccountRequest{AccountId: "robot-1"}).Do()
		equal(t, "the answer was lost", err != nil, true)
		equal(t, "applied", g.cloud.Requests(gcptest.Match{Resource: robotEmail})[0].Applied, true)

		g.cloud.Plan(gcptest.Match{Project: "fresh-one"}, gcptest.Outcome{Duration: time.Hour, Failure: &gcptest.Failure{Code: "RESOURCE_EXHAUSTED"}})
		op := g.createFresh()
		time.Sleep(time.Hour)
		equal(t, "the failure", must(g.v3.Operations.Get(op.Name).Do()).Error.Code, 8)
		equal(t, "the project", statusOf(g.cloud, freshProject), "absent")
		equal(t, "polls", len(g.cloud.Requests(gcptest.Match{Class: gcptest.Poll, Project: "fresh-one", Service: "cloudresourcemanager"})), 1)
		equal(t, "changes", len(g.cloud.Operations(everything)), 2)

		seed(t, g.cloud, "projects/demo/services/run.googleapis.com", `{"state":"DISABLED"}`)
		g.cloud.Plan(gcptest.Match{Action: "services.enable"}, gcptest.Outcome{Failure: &gcptest.Failure{}})
		must(g.usage.Services.Enable("projects/demo/services/run.googleapis.com", nil).Do())
		time.Sleep(time.Second)
		equal(t, "after a failed enable", statusOf(g.cloud, "projects/demo/services/run.googleapis.com"), "DISABLED")

		g.cloud.SetQuota(gcptest.Match{Class: gcptest.Read}, gcptest.Quota{Limit: 1})
		g.policy()
		refused(t, errOf(g.v1.Projects.GetIamPolicy("demo", nil).Do()), 429, "RATE_LIMIT_EXCEEDED")
	})
}

func TestSeedingSetup(t *testing.T) {
	onSetup(t, func(t *testing.T, g setupClients) {
		for _, bad := range []string{
			robotName + "/keys/k", robotName + "/iamPolicy", "projects/demo/serviceAccounts", "operations/cp.1",
			"projects/demo/services/run.googleapis.com/iamPolicy",
		} {
			equal(t, "an error for "+bad, g.cloud.Seed(bad, "") != nil, true)
		}
		g.cloud.SetLag(everything, gcptest.Forever)
		seed(t, g.cloud, robotName, `{"uniqueId":"42"}`)
		seed(t, g.cloud, robotName+"/keys/k", "")
		must(g.accounts.Keys.Get("projects/-/serviceAccounts/42/keys/k").Do())
		seed(t, g.cloud, "projects/example.com:demo", `{"lifecycleState":"DELETE_REQUESTED"}`)
		equal(t, "state", must(g.v3.Projects.Get("projects/example.com:demo").Do()).State, "DELETE_REQUESTED")
		must(g.v1.Projects.GetIamPolicy("example.com:demo", nil).Do())
		g.cloud.Remove(robotName)
		equal(t, "its key", statusOf(g.cloud, robotName+"/keys/k"), "absent")
	})
}

func TestAFallbackKeepsSetupUntilTheTestAsksForIt(t *testing.T) {
	for name, ask := range map[string]func(*gcptest.Server){
		"by a lag":  func(cloud *gcptest.Server) { cloud.SetLag(everything, 0) },
		"by a seed": func(cloud *gcptest.Server) { seed(t, cloud, robotName, "") },
	} {
		t.Run(name, func(t *testing.T) {
			cloud := &gcptest.Server{Fallback: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })}
			const demo = "https://iam.googleapis.com/v1/projects/demo/"
			seed(t, cloud, diskName, "")
			equal(t, "before", get(cloud, demo+"serviceAccounts").status, http.StatusTeapot)
			equal(t, "its action", cloud.Requests(everything)[0].Action, "")
			ask(cloud)
			equal(t, "after", get(cloud, demo+"serviceAccounts").status, http.StatusOK)
			equal(t, "a route that the fake lacks", get(cloud, demo+"roles").status, http.StatusTeapot)
			equal(t, "a verb that it lacks", send(cloud.Client(), http.MethodPost, demo+"serviceAccounts/"+robotEmail+":disable", "").status, http.StatusTeapot)
			equal(t, "another API's path", get(cloud, demo+"topics").status, http.StatusTeapot)
		})
	}
}

func TestSetupOnLoopback(t *testing.T) {
	cloud := new(gcptest.Server)
	cloud.Plan(everything, gcptest.Outcome{Duration: gcptest.Immediately})
	cloud.SetLag(gcptest.Match{Action: "services.enable"}, gcptest.Forever)
	server := httptest.NewServer(cloud)
	defer server.Close()
	g := newSetupClients(t, cloud, option.WithEndpoint(server.URL), option.WithoutAuthentication())
	equal(t, "created", must(g.v1.Operations.Get(g.createFresh().Name).Do()).Done, true)
	op := must(g.usage.Services.Enable(freshProject+"/services/pubsub.googleapis.com", nil).Do())
	equal(t, "enabled", must(g.usage.Operations.Get(op.Name).Do()).Done, true)
	refused(t, errOf(g.topics.List(freshProject).Do()), 403, "SERVICE_DISABLED")
	contains(t, send(server.Client(), http.MethodGet, server.URL+"/v3/"+freshProject+"?$alt=json%3Benum-encoding=int", "").body, `"state":1`)
}

func FuzzSetupAnswersAnyRequest(f *testing.F) {
	for _, path := range []string{
		"/v1/projects", "/v3/projects/:setIamPolicy", "/v1/:enable", "/v1/projects/-/serviceAccounts", "/v1/operations/acf.",
		"/v1/projects/demo/services:batchEnable", "/v1/" + robotName + "/keys", "/v1/" + robotName + ":setIamPolicy", "/v1/projects/[/topics/*",
	} {
		for _, body := range []string{"", "null", "[", `{"projectId":"a/b","accountId":7,"serviceIds":[""],"policy":{"bindings":[null,3]}}`} {
			f.Add(path, body)
		}
	}
	f.Fuzz(func(t *testing.T, path, body string) {
		cloud := new(gcptest.Server)
		seed(t, cloud, robotName, "")
		seed(t, cloud, "projects/demo", "")
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodGet, http.MethodDelete} {
			req, w := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
			req.URL.Path = path
			if cloud.ServeHTTP(w, req); w.Code >= 500 || !json.Valid(w.Body.Bytes()) {
				t.Errorf("%s: got %d %s", method, w.Code, w.Body)
			}
		}
		cloud.Resources()
	})
}
