package gcptest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
)

// A cluster's update sets field x for each desiredX, except as these tables say.
var (
	clusterFields = map[string]string{
		"desiredMasterVersion":             "currentMasterVersion",
		"desiredNodeVersion":               "currentNodeVersion",
		"desiredClusterAutoscaling":        "autoscaling",
		"desiredDatapathProvider":          "networkConfig.datapathProvider",
		"desiredDefaultSnatStatus":         "networkConfig.defaultSnatStatus",
		"desiredDnsConfig":                 "networkConfig.dnsConfig",
		"desiredGatewayApiConfig":          "networkConfig.gatewayApiConfig",
		"desiredPrivateIpv6GoogleAccess":   "networkConfig.privateIpv6GoogleAccess",
		"desiredServiceExternalIpsConfig":  "networkConfig.serviceExternalIpsConfig",
		"desiredDefaultEnablePrivateNodes": "networkConfig.defaultEnablePrivateNodes",
	}
	// poolFields belong to the pool that desiredNodePoolId names.
	poolFields = map[string]string{
		"desiredNodeVersion":         "version",
		"desiredImageType":           "config.imageType",
		"desiredNodePoolAutoscaling": "autoscaling",
	}
)

// partialFields change only the parts that they hold.
const partialFields wordList = "desiredAddonsConfig desiredControlPlaneEndpointsConfig"

func updateCluster(s *Server, c *call, r *resource) reply {
	update := c.doc.child("update")
	if len(update) == 0 {
		return fail(http.StatusBadRequest, "badRequest", "Must specify a field to update.")
	}
	poolName := r.name + "/nodePools/" + cmp.Or(update.text("desiredNodePoolId"), "default-pool")
	pool := s.store.byName[poolName]
	delete(update, "desiredNodePoolId")

	ch := change{operationType: "UPDATE_CLUSTER", target: r}
	switch {
	case pool == nil && update.hasAny(func(key string) bool { return poolFields[key] != "" }):
		return c.notFound(poolName)
	case update["desiredNodeVersion"] != nil:
		ch.operationType = "UPGRADE_NODES"
	case update["desiredMasterVersion"] != nil:
		ch.operationType = "UPGRADE_MASTER"
	}
	ch.commit = func() {
		for key, v := range update {
			if at := poolFields[key]; at != "" {
				pool.doc.setAt(at, v)
			}
			at := clusterField(key)
			if at == "" {
				continue
			}
			if partialFields.has(key) {
				v = encode(patched(r.doc.child(at), update.child(key), ""))
			}
			r.doc.setAt(at, v)
		}
	}
	return s.startGKE(c, ch)
}

// clusterField returns the path in a cluster that a field of its update sets, if there is one.
func clusterField(key string) string {
	name, desired := strings.CutPrefix(key, "desired")
	if !desired || name == "" || clusterFields[key] != "" || poolFields[key] != "" {
		return clusterFields[key]
	}
	return strings.ToLower(name[:1]) + name[1:]
}

func updatePool(s *Server, c *call, r *resource) reply {
	return s.startGKE(c, change{operationType: "UPGRADE_NODES", target: r, commit: func() {
		if v := c.doc.text("nodeVersion"); v != "" && v != "-" {
			r.doc.set("version", v)
		}
		r.doc.copyFrom(c.doc, "locations", "upgradeSettings")
		config := r.doc.child("config")
		config.copyFrom(c.doc, "imageType", "machineType", "diskType", "kubeletConfig", "linuxNodeConfig", "workloadMetadataConfig")
		if size, err := field[json.Number](c.doc, "diskSizeGb").Int64(); err == nil {
			config.set("diskSizeGb", size)
		}
		// These come wrapped, so that an empty one can be told from an absent one.
		for key, inner := range map[string]string{"labels": "labels", "tags": "tags", "taints": "taints", "resourceLabels": "labels"} {
			if c.doc[key] == nil {
				continue
			}
			delete(config, key)
			if v := c.doc.child(key)[inner]; v != nil {
				config[key] = v
			}
		}
		r.doc.set("config", config)
	}})
}
