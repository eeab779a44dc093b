package gcptest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"strings"
)

const gkeVersion = "1.33.5-gke.1000000"

const nodeDefaults = `{"machineType":"e2-medium","diskSizeGb":100,"diskType":"pd-balanced","imageType":"COS_CONTAINERD",
	"serviceAccount":"default","metadata":{"disable-legacy-endpoints":"true"}}`

var workloadMetadataModes = enum{"GCE_METADATA", "GKE_METADATA"}

var clusterKind = &kind{
	service: GKE, collection: "clusters", statusField: "status", parts: []*kind{poolKind},
	states: states{"PROVISIONING", "RUNNING", "RECONCILING", "STOPPING", "ERROR"},
	enums: map[string]enum{
		"status":                                 {"PROVISIONING", "RUNNING", "RECONCILING", "STOPPING", "ERROR", "DEGRADED"},
		"releaseChannel.channel":                 {"RAPID", "REGULAR", "STABLE", "EXTENDED"},
		"networkConfig.datapathProvider":         {"LEGACY_DATAPATH", "ADVANCED_DATAPATH"},
		"nodeConfig.workloadMetadataConfig.mode": workloadMetadataModes,
	},
	// Terraform's provider reads legacyAbac and networkConfig without checking for them.
	defaults: `{"legacyAbac":{},"networkConfig":{},"network":"default","endpoint":"203.0.113.1",
		"currentMasterVersion":"` + gkeVersion + `","currentNodeVersion":"` + gkeVersion + `",
		"clusterIpv4Cidr":"10.4.0.0/14","servicesIpv4Cidr":"34.118.224.0/20","defaultMaxPodsConstraint":{"maxPodsPerNode":"110"},
		"loggingService":"logging.googleapis.com/kubernetes","monitoringService":"monitoring.googleapis.com/kubernetes",
		"releaseChannel":{"channel":"REGULAR"},"shieldedNodes":{"enabled":true},"masterAuth":{},
		"ipAllocationPolicy":{"useIpAliases":true},"labelFingerprint":"a9dc16a7"}`,
	inner: innerDefaults{
		"masterAuth":         `{"clusterCaCertificate":"` + base64.StdEncoding.EncodeToString([]byte("gcptest has no certificate")) + `"}`,
		"nodeConfig":         nodeDefaults,
		"ipAllocationPolicy": `{"stackType":"IPV4"}`,
	},
}

var poolKind = &kind{
	service: GKE, collection: "nodePools", statusField: "status",
	states: states{"PROVISIONING", "RUNNING", "RECONCILING", "STOPPING", "ERROR"},
	enums: map[string]enum{
		"status":                             {"PROVISIONING", "RUNNING", "RUNNING_WITH_ERROR", "RECONCILING", "STOPPING", "ERROR"},
		"autoscaling.locationPolicy":         {"BALANCED", "ANY"},
		"upgradeSettings.strategy":           {"", "BLUE_GREEN", "SURGE"},
		"config.workloadMetadataConfig.mode": workloadMetadataModes,
	},
	defaults: `{"version":"` + gkeVersion + `","config":{},"management":{"autoRepair":true,"autoUpgrade":true},
		"maxPodsConstraint":{"maxPodsPerNode":"110"},"upgradeSettings":{"maxSurge":1,"strategy":"SURGE"}}`,
	inner: innerDefaults{"config": nodeDefaults},
}

// A gkeSetter is a custom method that copies fields of its request to its resource.
type gkeSetter struct {
	verb string
	// zonal is the method's last segment on a zones/ path.
	zonal         string
	operationType string
	// from is the request's field, and to the resource's.
	from, to string
}

var gkeSetters = map[*kind][]gkeSetter{
	clusterKind: {
		{"setResourceLabels", "resourceLabels", "SET_LABELS", "resourceLabels", "resourceLabels"},
		{"setAddons", "addons", "UPDATE_CLUSTER", "addonsConfig", "addonsConfig"},
		{"setLocations", "locations", "UPDATE_CLUSTER", "locations", "locations"},
		{"setLogging", "logging", "UPDATE_CLUSTER", "loggingService", "loggingService"},
		{"setMonitoring", "monitoring", "UPDATE_CLUSTER", "monitoringService", "monitoringService"},
		{"setNetworkPolicy", "setNetworkPolicy", "SET_NETWORK_POLICY", "networkPolicy", "networkPolicy"},
		{"setMaintenancePolicy", "setMaintenancePolicy", "SET_MAINTENANCE_POLICY", "maintenancePolicy", "maintenancePolicy"},
		{"updateMaster", "master", "UPGRADE_MASTER", "masterVersion", "currentMasterVersion"},
	},
	poolKind: {
		{"setSize", "setSize", "SET_NODE_POOL_SIZE", "nodeCount", "initialNodeCount"},
		{"setAutoscaling", "autoscaling", "UPDATE_CLUSTER", "autoscaling", "autoscaling"},
		{"setManagement", "setManagement", "SET_NODE_POOL_MANAGEMENT", "management", "management"},
	},
}

// splitVerb makes a custom method after a colon a segment of its own.
func splitVerb(p []string) []string {
	last := len(p) - 1
	return append(p[:last:last], strings.SplitN(p[last], ":", 2)...)
}

func routeGKE(c *call, p []string) {
	if len(p) < 5 || p[2] != "zones" && p[2] != "locations" {
		return
	}
	c.parent, p = "projects/"+c.Project+"/locations/"+c.Location, splitVerb(p[4:])
	switch {
	case p[0] == "operations" && c.is(http.MethodGet, p, 1):
		c.listOperations("operations")
	case p[0] == "operations" && c.is(http.MethodGet, p, 2):
		c.poll(p[1], "get", getOperation)
	case strings.EqualFold(p[0], "serverConfig") && c.is(http.MethodGet, p, 1):
		c.Action, c.handle = "locations.getServerConfig", getServerConfig
	case p[0] == "clusters" && len(p) > 2 && p[2] == "nodePools":
		c.parent += "/clusters/" + p[1]
		routeGKECollection(c, poolKind, p[2:])
	case p[0] == "clusters":
		routeGKECollection(c, clusterKind, p)
	}
}

func routeGKECollection(c *call, k *kind, p []string) {
	switch {
	case c.is(http.MethodGet, p, 1):
		c.target(k, "", "list", listGKE)
	case c.is(http.MethodPost, p, 1):
		c.target(k, c.doc.child(k.singular()).text("name"), "create", createGKE)
	case c.is(http.MethodGet, p, 2):
		c.target(k, p[1], "get", existing(getResource))
	case c.is(http.MethodDelete, p, 2):
		c.target(k, p[1], "delete", existing(deleteGKE))
	case k == clusterKind && c.is(http.MethodPut, p, 2):
		c.target(k, p[1], "update", existing(updateCluster))
	case c.is(http.MethodPut, p, 2), k == poolKind && c.is(http.MethodPost, p, 3) && p[2] == "update":
		c.target(k, p[1], "update", existing(updatePool))
	case c.is(http.MethodPost, p, 3):
		for _, m := range gkeSetters[k] {
			if p[2] == m.verb || p[2] == m.zonal {
				c.target(k, p[1], m.verb, existing(m.serve))
			}
		}
	}
}

// startGKE starts a change unless the cluster already has one.
func (s *Server) startGKE(c *call, ch change) reply {
	ch.guard = ch.target
	if ch.target.kind == poolKind {
		ch.guard = s.store.byName[c.parent]
		if ch.guard == nil {
			return c.notFound(c.parent)
		}
	}
	if op := ch.guard.busy; op != nil {
		message := fmt.Sprintf("Cluster is running incompatible operation %s.", op.name)
		return newError(http.StatusBadRequest, "global", "failedPrecondition", message).
			with("FAILED_PRECONDITION", "container.googleapis.com", "CLUSTER_ALREADY_HAS_OPERATION", nil).reply()
	}
	if commit := ch.commit; commit != nil {
		ch.commit = func() {
			commit()
			s.regroupPools(c, ch.guard)
		}
	}
	return s.start(c, ch)
}

func (s *Server) initGKE(c *call, r *resource) {
	r.doc.set("createTime", s.stamp(c.Time))
	if r.kind == poolKind {
		s.makeGroups(c, r)
		return
	}
	// A cluster's network is also in networkConfig, by its full name. Terraform reads it there.
	network := fullName(r.project, r.doc.text("network"), "global", "networks")
	subnetwork := cmp.Or(r.doc.text("subnetwork"), path.Base(network))
	r.doc.each("networkConfig", func(_ int, config document) {
		config.fillText("network", network)
		config.fillText("subnetwork", fullName(r.project, subnetwork, "regions/"+regionOf(r.location), "subnetworks"))
	})
}

func createGKE(s *Server, c *call) reply {
	if rep, ok := s.vacant(c); !ok {
		return rep
	}
	doc := c.doc.child(c.kind.singular())
	ch := change{effect: creates, operationType: "CREATE_NODE_POOL", target: s.newResource(c, doc)}
	if c.kind == clusterKind {
		if len(field[[]document](doc, "nodePools")) == 0 {
			pool := document{"name": encode("default-pool")}
			pool.copyFrom(doc, "initialNodeCount")
			if config := doc["nodeConfig"]; config != nil {
				pool["config"] = config
			}
			doc.set("nodePools", []document{pool})
		}
		if v := doc.text("initialClusterVersion"); strings.Contains(v, ".") {
			doc.set("currentMasterVersion", v)
			doc.set("currentNodeVersion", v)
		}
		ch.operationType = "CREATE_CLUSTER"
		ch.begin = func(op *operation) { s.adoptPools(c, ch.target, op) }
	}
	return s.startGKE(c, ch)
}

// adoptPools makes resources of the pools that a cluster's document lists. The
// creation is nil for a seeded cluster.
func (s *Server) adoptPools(c *call, cluster *resource, creation *operation) {
	for _, doc := range field[[]document](cluster.doc, "nodePools") {
		if name := doc.text("name"); name != "" && !strings.Contains(name, "/") {
			at := &call{Request: c.Request, parent: cluster.name}
			at.target(poolKind, name, "", nil)
			if doc["version"] == nil {
				doc["version"] = cluster.doc["currentNodeVersion"]
			}
			pool := s.newResource(at, doc)
			if creation != nil {
				pool.unsettled = []*operation{creation}
			} else {
				pool.resting = cmp.Or(doc.text("status"), poolKind.states.ready)
			}
			s.store.put(pool)
		}
	}
	delete(cluster.doc, "nodePools")
}

func deleteGKE(s *Server, c *call, r *resource) reply {
	operationType := "DELETE_CLUSTER"
	if r.kind == poolKind {
		operationType = "DELETE_NODE_POOL"
	}
	return s.startGKE(c, change{effect: deletes, operationType: operationType, target: r})
}

func (m gkeSetter) serve(s *Server, c *call, r *resource) reply {
	return s.startGKE(c, change{operationType: m.operationType, target: r, commit: func() {
		delete(r.doc, m.to) // A client leaves out a zero, such as a size of none.
		if v := c.doc[m.from]; v != nil {
			r.doc[m.to] = v
		}
	}})
}

func listGKE(s *Server, c *call) reply {
	parent := c.parent
	if c.kind == poolKind && s.store.byName[parent] == nil {
		return c.notFound(parent)
	}
	if c.Location == "-" {
		parent = "projects/" + c.Project
	}
	return c.list("", c.kind.collection, s.showAll(c, s.store.list(parent, c.kind)), "")
}

func getServerConfig(_ *Server, c *call) reply {
	return c.ok(fmt.Appendf(nil, `{"defaultClusterVersion":%[1]q,"validMasterVersions":[%[1]q],"validNodeVersions":[%[1]q],`+
		`"defaultImageType":"COS_CONTAINERD","validImageTypes":["COS_CONTAINERD"]}`, gkeVersion))
}

// gkeLink is the URL of a name. GKE spells a zone's with "zones", however it was asked.
func (c *call) gkeLink(project, name string) string {
	p := strings.Split(name, "/")
	p[1] = project
	if regionOf(p[3]) != p[3] {
		p[2] = "zones"
	}
	return "https://container.googleapis.com/" + c.version + "/" + path.Join(p...)
}

func (s *Server) decorateGKE(c *call, r *resource, d document) {
	d.set("selfLink", c.gkeLink(r.project, r.name))
	d.set("locations", s.nodeZones(r))
	if r.kind == poolKind {
		delete(d, "createTime")
		if d["instanceGroupUrls"] == nil {
			d.set("instanceGroupUrls", groupLinks(r))
		}
		return
	}
	d.set("zone", r.location)
	d.set("location", r.location)
	if pools := s.store.list(r.name, poolKind); len(pools) > 0 {
		d.set("nodePools", s.showAll(c, pools))
		nodes := 0
		for _, pool := range pools {
			nodes += field[int](pool.doc, "initialNodeCount") * len(pool.made)
		}
		d.fill(fmt.Sprintf(`{"currentNodeCount":%d,"nodeConfig":%s}`, nodes, encode(pools[0].doc.child("config"))))
	}
}
