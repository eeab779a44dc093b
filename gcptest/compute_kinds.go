package gcptest

import "strings"

// scope is a set of the places where a Compute collection can live.
type scope int

const (
	global scope = 1 << iota
	regional
	zonal
)

var (
	plainStates    = states{creating: "CREATING", ready: "READY", deleting: "DELETING", failed: "FAILED"}
	imageStates    = states{creating: "PENDING", ready: "READY", deleting: "DELETING", failed: "FAILED"}
	addressStates  = states{creating: "RESERVING", ready: "RESERVED", deleting: "RESERVED", failed: "RESERVING"}
	instanceStates = states{creating: "PROVISIONING", ready: "RUNNING", deleting: "STOPPING", failed: "TERMINATED"}
	groupStates    = states{creating: "UNSTABLE", ready: "STABLE", updating: "UNSTABLE", deleting: "DELETING", failed: "UNSTABLE"}
)

const (
	attachedDiskDefaults = `{"kind":"compute#attachedDisk","type":"PERSISTENT","mode":"READ_WRITE","interface":"SCSI"}`
	accessConfigDefaults = `{"kind":"compute#accessConfig","type":"ONE_TO_ONE_NAT","name":"external-nat","networkTier":"PREMIUM"}`
)

// computeKinds is every Compute collection that the fake serves, by name.
var computeKinds = indexKinds([]kind{
	{collection: "addresses", scopes: global | regional, statusField: "status", states: addressStates,
		defaults: `{"addressType":"EXTERNAL","networkTier":"PREMIUM"}`},
	{collection: "autoscalers", scopes: regional | zonal},
	{collection: "backendServices", scopes: global | regional},
	{collection: "disks", scopes: regional | zonal, statusField: "status", states: plainStates,
		defaults: `{"physicalBlockSizeBytes":"4096"}`},
	{collection: "firewalls", scopes: global, defaults: `{"direction":"INGRESS","priority":1000}`},
	{collection: "forwardingRules", scopes: global | regional},
	{collection: "healthChecks", scopes: global | regional},
	{collection: "httpHealthChecks", scopes: global},
	{collection: "images", scopes: global, statusField: "status", states: imageStates},
	{collection: "instanceGroupManagers", scopes: regional | zonal, states: groupStates,
		defaults: `{"targetSize":0,"listManagedInstancesResults":"PAGELESS"}`, inner: innerDefaults{"versions": `{"targetSize":{}}`}},
	{collection: "instanceGroups", scopes: regional | zonal},
	{collection: "instanceTemplates", scopes: global | regional},
	{collection: "instances", scopes: zonal, statusField: "status", states: instanceStates,
		defaults: `{"metadata":{},"tags":{},"scheduling":{"automaticRestart":true},"cpuPlatform":"Intel Broadwell"}`,
		inner: innerDefaults{
			"metadata":                        `{"kind":"compute#metadata"}`,
			"disks":                           attachedDiskDefaults,
			"networkInterfaces":               `{"kind":"compute#networkInterface","stackType":"IPV4_ONLY"}`,
			"networkInterfaces.accessConfigs": accessConfigDefaults,
		}},
	{collection: "networks", scopes: global,
		defaults: `{"routingConfig":{"routingMode":"REGIONAL"},"networkFirewallPolicyEnforcementOrder":"AFTER_CLASSIC_FIREWALL"}`},
	{collection: "routers", scopes: regional},
	{collection: "routes", scopes: global},
	{collection: "snapshots", scopes: global, statusField: "status", states: plainStates},
	{collection: "subnetworks", scopes: regional, defaults: `{"purpose":"PRIVATE","stackType":"IPV4_ONLY"}`},
	{collection: "targetPools", scopes: regional},
	{collection: "urlMaps", scopes: global | regional},
})

func indexKinds(kinds []kind) map[string]*kind {
	index := map[string]*kind{}
	for _, k := range kinds {
		k.service = Compute
		if k.states == (states{}) {
			k.states = plainStates
		}
		index[k.collection] = &k
	}
	return index
}

func (k *kind) singular() string {
	if k.collection == "addresses" {
		return "address"
	}
	return strings.TrimSuffix(k.collection, "s")
}

// scopeOf tells what kind of place a parent is.
func scopeOf(parent string) scope {
	return map[string]scope{"": global, "region": regional, "zone": zonal}[scopeField(parent)]
}
