package gcptest

import (
	"fmt"
	"path"
)

const cloudRun Service = "run"

// What a Cloud Run service gains, as v2 shows it.
const runDefaults = `{"ingress":"INGRESS_TRAFFIC_ALL","launchStage":"GA",
	"traffic":[{"type":"TRAFFIC_TARGET_ALLOCATION_TYPE_LATEST","percent":100}]}`

var runInnerDefaults = innerDefaults{
	"template":            `{"timeout":"300s","maxInstanceRequestConcurrency":80}`,
	"template.containers": `{"resources":{"limits":{"cpu":"1000m","memory":"512Mi"},"cpuIdle":true}}`,
}

func runURL(r *resource) string {
	return "https://" + path.Base(r.name) + "-" + numberOf(r.project) + ".run.app"
}

// latestRevision names the revision that a service's last change made.
func latestRevision(r *resource) string {
	return fmt.Sprintf("%s-%05d-gcp", path.Base(r.name), 1+r.updates)
}

func decorateRunService(r *resource, d document) {
	d.fill(runDefaults)
	d.fillInner(runInnerDefaults)
	d.each("template", func(_ int, template document) { template.fillText("serviceAccount", defaultAccount(r.project)) })
	d.set("uid", uuid(r.id))
	d.set("uri", runURL(r))
	d.set("urls", []string{runURL(r)})
	revision := r.publicName() + "/revisions/" + latestRevision(r)
	d.set("latestCreatedRevision", revision)
	if r.status() == standardStates.ready {
		d.set("latestReadyRevision", revision)
	}
}
