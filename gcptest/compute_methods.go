package gcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
)

// routeComputeMethod routes a POST to a custom method of one resource.
func routeComputeMethod(c *call, k *kind, id, verb string) {
	var h handler
	switch k.collection + "." + verb {
	case k.collection + ".setLabels":
		h = mutable(setLabels)
	case "disks.resize":
		h = mutable(resizeDisk)
	case "instances.start", "instances.reset":
		h = mutable(power("STAGING", "RUNNING"))
	case "instances.stop":
		h = mutable(power("STOPPING", "TERMINATED"))
	case "instances.setMetadata":
		h = mutable(setWhole("metadata"))
	case "instances.setTags":
		h = mutable(setWhole("tags"))
	case "instances.setMachineType":
		h = mutable(setFields("machineType"))
	case "instanceGroupManagers.setInstanceTemplate":
		h = mutable(setFields("instanceTemplate"))
	case "instanceGroupManagers.setTargetPools":
		h = mutable(setFields("targetPools"))
	case "instanceGroupManagers.recreateInstances":
		h = mutable(recreateInstances)
	case "instanceGroupManagers.resize":
		h = mutable(resizeGroup)
	case "instanceGroupManagers.listManagedInstances":
		c.Class, h = Read, existing(listManagedInstances)
	default:
		return
	}
	c.target(k, id, verb, h)
}

// rarerMethods are the custom methods that a Fallback keeps, unless it comes last.
var rarerMethods = map[string]func(*Server, *call, *resource) reply{
	"instances.addAccessConfig":              addAccessConfig,
	"instances.attachDisk":                   attachDisk,
	"instances.deleteAccessConfig":           deleteAccessConfig,
	"instances.detachDisk":                   detachDisk,
	"instances.setDeletionProtection":        setDeletionProtection,
	"instances.setDiskAutoDelete":            setDiskAutoDelete,
	"instances.setScheduling":                setWhole("scheduling"),
	"instances.setServiceAccount":            setServiceAccount,
	"instances.updateShieldedInstanceConfig": setWhole("shieldedInstanceConfig"),
	"instances.updateDisplayDevice":          setWhole("displayDevice"),
	"instances.setMinCpuPlatform":            setFields("minCpuPlatform"),
	"subnetworks.expandIpCidrRange":          setFields("ipCidrRange"),
	"subnetworks.setPrivateIpGoogleAccess":   setFields("privateIpGoogleAccess"),
	"targetPools.addHealthCheck":             addHealthCheck,
}

// routeRarerCompute routes the calls that a Fallback keeps, unless it comes last.
func routeRarerCompute(c *call) {
	_, below, ok := strings.Cut(strings.Join(c.path, "/"), c.parent+"/")
	if !ok || c.parent == "" {
		return
	}
	p, where := strings.Split(below, "/"), scopeOf(c.parent)
	k := computeKinds[p[0]]
	switch {
	case c.is(methodOfVerb(segment(p, 2)), p, 3) && rarerMethods[p[0]+"."+p[2]] != nil && k.scopes&where != 0:
		c.target(k, p[1], p[2], mutable(rarerMethods[p[0]+"."+p[2]]))
	case c.Method == http.MethodPost && below == "instances/bulkInsert" && where != global:
		c.target(k, "", "bulkInsert", bulkInsert)
	case c.is(http.MethodGet, p, 3) && p[0] == imageCollection && p[1] == "family" && where == global:
		c.Action, c.id, c.handle = "images.getFromFamily", p[2], getFromFamily
	case c.is(http.MethodGet, p, 2) && p[0] == "imageFamilyViews" && where == zonal:
		c.Action, c.id, c.handle = "imageFamilyViews.get", p[1], getFamilyView
	case c.is(http.MethodGet, p, 2) && p[0] == "machineTypes" && where == zonal:
		c.Action, c.id, c.handle = "machineTypes.get", p[1], getMachineType
	case c.is(http.MethodGet, p, 1) && p[0] == "machineTypes" && where == zonal:
		c.Action, c.handle = "machineTypes.list", listMachineTypes
	}
}

// methodOfVerb returns the HTTP method of one of rarerMethods.
func methodOfVerb(verb string) string {
	if strings.HasPrefix(verb, "update") {
		return http.MethodPatch
	}
	return http.MethodPost
}

func addHealthCheck(s *Server, c *call, r *resource) reply {
	return s.edit(c, r, func(d document) {
		checks := field[[]string](d, "healthChecks")
		for _, added := range field[[]document](c.doc, "healthChecks") {
			if link := added.text("healthCheck"); !slices.Contains(checks, link) {
				checks = append(checks, link)
			}
		}
		d.set("healthChecks", checks)
	})
}

func setLabels(s *Server, c *call, r *resource) reply {
	if sent := c.doc.text("labelFingerprint"); sent != "" && sent != labelFingerprint(r) {
		return fail(http.StatusPreconditionFailed, "conditionNotMet",
			"Labels fingerprint either invalid or resource labels have changed")
	}
	return s.edit(c, r, func(d document) {
		delete(d, "labels")
		d.copyFrom(c.doc, "labels")
	})
}

func setWhole(key string) func(*Server, *call, *resource) reply {
	return func(s *Server, c *call, r *resource) reply {
		return s.edit(c, r, func(d document) { d.set(key, c.doc) })
	}
}

func setFields(keys ...string) func(*Server, *call, *resource) reply {
	return func(s *Server, c *call, r *resource) reply {
		return s.edit(c, r, func(d document) { d.copyFrom(c.doc, keys...) })
	}
}

func power(during, rest string) func(*Server, *call, *resource) reply {
	return func(s *Server, c *call, r *resource) reply {
		return s.start(c, change{operationType: c.verb, target: r, during: during, rest: rest})
	}
}

func resizeDisk(s *Server, c *call, r *resource) reply {
	size, _ := field[json.Number](c.doc, "sizeGb").Int64()
	if old, _ := field[json.Number](r.doc, "sizeGb").Int64(); size <= old {
		return fail(http.StatusBadRequest, "invalid",
			"Invalid value for field 'sizeGb': '%d'. New disk size must be larger than existing size '%d' GB.", size, old)
	}
	return s.edit(c, r, func(d document) { d.set("sizeGb", strconv.FormatInt(size, 10)) })
}

func resizeGroup(s *Server, c *call, r *resource) reply {
	size, err := strconv.Atoi(c.query.Get("size"))
	if err != nil || size < 0 {
		return fail(http.StatusBadRequest, "invalid", "Invalid value for field 'size': '%s'.", c.query.Get("size"))
	}
	return s.edit(c, r, func(d document) { d.set("targetSize", size) })
}

func (s *Server) decorateGroup(c *call, r *resource, d document) {
	stable, action := r.status() == groupStates.ready, "creating"
	if stable {
		action = "none"
	}
	d["status"] = fmt.Appendf(nil, `{"isStable":%[1]t,"versionTarget":{"isReached":%[1]t},
		"stateful":{"hasStatefulConfig":false,"perInstanceConfigs":{"allEffective":true}}}`, stable)
	d["currentActions"] = fmt.Appendf(nil, `{%q:%d}`, action, field[int](d, "targetSize"))
	d.set("instanceGroup", c.link(r.parent()+"/instanceGroups/"+path.Base(r.name)))
	d.fillText("instanceTemplate", templateOf(r))
	d.each("versions", func(_ int, version document) {
		given := fullName(r.project, version.text("instanceTemplate"), "global", "instanceTemplates")
		if name := s.withoutNumber(given); name != given {
			version.set("instanceTemplate", c.link(name))
		}
	})
	if d.child("resourcePolicies").text("workloadPolicy") == "" {
		delete(d, "resourcePolicies") // Terraform sends an empty one, and does not expect it back.
	}
	if scopeOf(r.parent()) == regional {
		var zones []document
		for _, suffix := range zoneSuffixes {
			zones = append(zones, document{"zone": encode(c.link("projects/" + r.project + "/zones/" + r.location + suffix))})
		}
		d.fill(`{"distributionPolicy":{}}`)
		d.fillInner(innerDefaults{"distributionPolicy": fmt.Sprintf(`{"targetShape":"EVEN","zones":%s}`, encode(zones))})
	}
}

// templateOf returns a group's template, which may be given only as that of a version.
func templateOf(group *resource) string {
	template := group.doc.text("instanceTemplate")
	for _, version := range field[[]document](group.doc, "versions") {
		template = cmp.Or(template, version.text("instanceTemplate"))
	}
	return template
}
