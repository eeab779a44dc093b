//go:build linux

package main

import (
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// lagPrelude gives a script two commands. A call fails on an error status, and is
// never repeated. An await polls the operation that the last call started.
const lagPrelude = `set -e
call() { curl -sS --fail -o answer.json -X "$1" -H "Authorization: Bearer ` + testToken + `" -H Content-Type:application/json ${3:+-d "$3"} "https://$2"; }
await() {
	name=$(grep -o 'operations/[^"]*' answer.json)
	until grep -q '"done": *true' answer.json; do sleep 0.1; call GET "$1/$name"; done
}
manager=cloudresourcemanager.googleapis.com/v3 usage=serviceusage.googleapis.com/v1
accounts=iam.googleapis.com/v1/projects/fresh-one/serviceAccounts robot=robot-1@fresh-one.iam.gserviceaccount.com
`

func TestRunWaitsOutALag(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("curl")
	need(t, err == nil, "curl")
	const (
		topic = `call POST $manager/projects '{"projectId":"fresh-one"}'; await $manager
			call POST $usage/projects/fresh-one/services/pubsub.googleapis.com:enable '{}'; await $usage
			call PUT pubsub.googleapis.com/v1/projects/fresh-one/topics/news '{}'`
		account = `call POST $accounts '{"accountId":"robot-1"}'; `
		grant   = `call POST $manager/projects/fresh-one:setIamPolicy '{"policy":{"etag":"ACAB","bindings":[{"role":"roles/viewer","members":["serviceAccount:'$robot'"]}]}}'`
		key     = `call POST $accounts/$robot/keys '{}'`
		readKey = `; call GET "$accounts/$robot/$(grep -o 'keys/[0-9a-f]*' answer.json)"`
	)
	for _, tt := range []struct {
		name, flags, script string
		lagging, next       string // the actions of the change, and of the call that relies on it
		refusal             int
	}{
		{"a project", "", topic, "projects.create", "topics.create", http.StatusBadRequest},
		{"an API", "", topic, "services.enable", "topics.create", http.StatusForbidden},
		{"an API whose operation is held", "--hold", topic, "services.enable", "topics.create", http.StatusForbidden},
		{"an account in a policy", "", account + grant, "serviceAccounts.create", "projects.setIamPolicy", http.StatusBadRequest},
		{"an account's first key", "", account + key, "serviceAccounts.create", "keys.create", http.StatusNotFound},
		{"a key", "", account + key + readKey, "keys.create", "keys.get", http.StatusNotFound},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			script := []string{"sh", "-c", lagPrelude + tt.script}
			lagging := func(lag time.Duration) *world {
				w := newWorld(t)
				w.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: 100 * time.Millisecond})
				w.cloud.SetLag(gcptest.Match{Action: tt.lagging}, lag)
				return w
			}
			next := gcptest.Match{Action: tt.next}

			w := lagging(gcptest.Forever)
			w.expect(22, w.bare(script...)) // curl's code for an error status
			equal(t, "the answer without gcpsettle", w.cloud.Requests(next)[0].Status, tt.refusal)

			// The lag is real time. If a busy machine let it pass unseen, a longer one is tried.
			for lag := 2 * time.Second; lag < time.Minute; lag *= 2 {
				w = lagging(lag)
				w.expect(0, w.wrapped(slices.Concat(strings.Fields(tt.flags), []string{"--"}, script)...))
				if sent := w.cloud.Requests(next); sent[0].Status == tt.refusal {
					equal(t, "the last answer", sent[len(sent)-1].Status, http.StatusOK)
					equal(t, "the first that was not refused", slices.IndexFunc(sent, func(r gcptest.Request) bool { return r.Status != tt.refusal }), len(sent)-1)
					return
				}
			}
			t.Error("the call never met the lag")
		})
	}
}
