package gcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
)

var sqlKind = &kind{
	service: SQL, collection: "instances", statusField: "state", parts: []*kind{sqlDatabaseKind, sqlUserKind},
	states: states{creating: "PENDING_CREATE", ready: "RUNNABLE", deleting: "PENDING_DELETE", failed: "FAILED"},
	enums: map[string]enum{
		"state":                     {"RUNNABLE", "SUSPENDED", "PENDING_DELETE", "PENDING_CREATE", "MAINTENANCE", "FAILED"},
		"settings.activationPolicy": {"ALWAYS", "NEVER", "ON_DEMAND"},
		"settings.availabilityType": {"ZONAL", "REGIONAL"},
	},
	defaults: `{"kind":"sql#instance","region":"us-central1","databaseVersion":"MYSQL_8_0","backendType":"SECOND_GEN",
		"instanceType":"CLOUD_SQL_INSTANCE","settings":{}}`,
	inner: innerDefaults{
		"settings": `{"kind":"sql#settings","settingsVersion":"1","activationPolicy":"ALWAYS","availabilityType":"ZONAL",
			"pricingPlan":"PER_USE","edition":"ENTERPRISE","dataDiskType":"PD_SSD","dataDiskSizeGb":"10","storageAutoResize":true,
			"connectorEnforcement":"NOT_REQUIRED","ipConfiguration":{"ipv4Enabled":true},"backupConfiguration":{"enabled":false}}`,
		"settings.ipConfiguration":     `{"sslMode":"ALLOW_UNENCRYPTED_AND_ENCRYPTED"}`,
		"settings.backupConfiguration": `{"kind":"sql#backupConfiguration","startTime":"03:00","transactionLogRetentionDays":7}`,
	},
}

var sqlOperationTypes = enum{
	"IMPORT", "EXPORT", "CREATE", "UPDATE", "DELETE", "RESTART",
	18: "CREATE_USER", "DELETE_USER", "UPDATE_USER", "CREATE_DATABASE", "DELETE_DATABASE", "UPDATE_DATABASE",
}

func routeSQL(c *call, p []string) {
	c.parent, p = "projects/"+c.Project, p[2:]
	switch {
	case len(p) == 0:
	case p[0] == "operations" && c.is(http.MethodGet, p, 1):
		c.listOperations("items")
	case p[0] == "operations" && c.is(http.MethodGet, p, 2):
		c.poll(p[1], "get", getOperation)
	case p[0] != "instances":
	case c.is(http.MethodGet, p, 1):
		c.target(sqlKind, "", "list", listSQL)
	case c.is(http.MethodPost, p, 1):
		c.target(sqlKind, c.doc.text("name"), "insert", insertSQL)
	case c.is(http.MethodGet, p, 2):
		c.target(sqlKind, p[1], "get", existing(getResource))
	case c.is(http.MethodDelete, p, 2):
		c.target(sqlKind, p[1], "delete", changeSQL(deletes, "DELETE"))
	case c.is(http.MethodPatch, p, 2):
		c.target(sqlKind, p[1], "patch", changeSQL(updates, "UPDATE"))
	case c.is(http.MethodPut, p, 2):
		c.target(sqlKind, p[1], "update", changeSQL(updates, "UPDATE"))
	case c.is(http.MethodPost, p, 3) && p[2] == "restart":
		c.target(sqlKind, p[1], "restart", changeSQL(updates, "RESTART"))
	}
}

func listSQL(s *Server, c *call) reply {
	items, next := c.page(s.store.list(c.parent, sqlKind), nil)
	return c.list("sql#instancesList", "items", s.showAll(c, items), next)
}

func insertSQL(s *Server, c *call) reply {
	if s.store.byName[c.Resource] != nil {
		return fail(http.StatusConflict, "instanceAlreadyExists", "The Cloud SQL instance already exists.")
	}
	if rep, ok := s.vacant(c); !ok {
		return rep
	}
	r := s.newResource(c, c.doc)
	return s.start(c, change{effect: creates, operationType: "CREATE", target: r, guard: r})
}

func changeSQL(e effect, operationType string) handler {
	return existing(func(s *Server, c *call, r *resource) reply {
		delete(c.doc, "name")
		return s.startSQL(c, change{effect: e, operationType: operationType, target: r, guard: r, commit: func() {
			if c.verb == "update" && c.doc["settings"] != nil {
				delete(r.doc, "settings") // Unlike a patch, it replaces them.
			}
			r.doc.merge(c.doc)
			r.doc.fillInner(r.kind.inner)
			delete(r.doc, "rootPassword")
		}})
	})
}

// startSQL starts a change unless its guard, the instance, already has one.
func (s *Server) startSQL(c *call, ch change) reply {
	if ch.guard.busy != nil {
		return fail(http.StatusConflict, "operationInProgress", "Operation failed because another operation was already in progress.")
	}
	return s.start(c, ch)
}

type sqlAddress struct {
	Type    string `json:"type"`
	Address string `json:"ipAddress"`
}

func (s *Server) initSQL(c *call, r *resource) {
	d := r.doc
	d.set("createTime", s.stamp(c.Time))
	d.fillText("gceZone", cmp.Or(d.child("settings").child("locationPreference").text("zone"), d.text("region")+zoneSuffixes[0]))
	d.fillText("serviceAccountEmailAddress", "p"+numberOf(r.project)+"-"+c.id+"@gcp-sa-cloud-sql.iam.gserviceaccount.com")
	delete(d, "rootPassword")

	var addresses []sqlAddress
	ip := d.child("settings").child("ipConfiguration")
	if string(ip["ipv4Enabled"]) != "false" {
		addresses = append(addresses, sqlAddress{"PRIMARY", publicAddress(r.id)})
	}
	if ip.text("privateNetwork") != "" {
		addresses = append(addresses, sqlAddress{"PRIVATE", s.nextAddress(defaultRange)})
	}
	if d["ipAddresses"] == nil && addresses != nil {
		d.set("ipAddresses", addresses)
	}
	s.makeFirstParts(c, r)
}

func (c *call) sqlLink(name string) string {
	if strings.HasPrefix(c.version, "v1beta") {
		return "https://sqladmin.googleapis.com/sql/" + c.version + "/" + name
	}
	return "https://sqladmin.googleapis.com/v1/" + name
}

func decorateSQL(c *call, r *resource, d document) {
	d.set("project", r.project)
	d.set("selfLink", c.sqlLink(r.name))
	if r.kind != sqlKind {
		return
	}
	d.set("connectionName", r.project+":"+d.text("region")+":"+path.Base(r.name))
}

func sqlOperationName(op *operation) string {
	return fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(op.request.Time.Unix()), uint32(op.id))
}

type sqlOperation struct {
	Kind          string           `json:"kind"`
	TargetLink    string           `json:"targetLink"`
	Status        json.RawMessage  `json:"status"`
	User          string           `json:"user"`
	InsertTime    string           `json:"insertTime"`
	StartTime     string           `json:"startTime,omitempty"`
	EndTime       string           `json:"endTime,omitempty"`
	Error         *operationErrors `json:"error,omitempty"`
	APIWarning    Warning          `json:"apiWarning,omitzero"`
	OperationType json.RawMessage  `json:"operationType"`
	Name          string           `json:"name"`
	TargetID      string           `json:"targetId"`
	SelfLink      string           `json:"selfLink"`
	TargetProject string           `json:"targetProject"`
}

func showSQLOperation(s *Server, c *call, op *operation) []byte {
	r, status := cmp.Or(op.guard, op.target), "PENDING" // The instance stands for its databases and users.
	o := sqlOperation{
		Kind:          "sql#operation",
		TargetLink:    c.sqlLink(r.name),
		User:          fakeUser,
		InsertTime:    s.stamp(op.request.Time),
		OperationType: sqlOperationTypes.value(op.operationType, c.intEnums()),
		Name:          op.name,
		TargetID:      path.Base(r.name),
		SelfLink:      c.sqlLink(r.parent() + "/operations/" + op.name),
		TargetProject: r.project,
	}
	if op.done || c.Class != Write {
		status, o.StartTime = "RUNNING", o.InsertTime
	}
	if op.done {
		status, o.EndTime, o.APIWarning = "DONE", s.stamp(op.end), cmp.Or(op.outcome.Warnings...)
	}
	o.Status = operationStatuses.value(status, c.intEnums())
	if f := op.failure(); f != nil {
		o.Error = &operationErrors{"sql#operationErrors", []operationError{{"sql#operationError", f.Code, f.text()}}}
	}
	return encode(o)
}
