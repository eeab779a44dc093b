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
	service: SQL, collection: "instances", statusField: "state",
	states: states{creating: "PENDING_CREATE", ready: "RUNNABLE", deleting: "PENDING_DELETE", failed: "FAILED"},
	enums: map[string]enum{
		"state":                     {"RUNNABLE", "SUSPENDED", "PENDING_DELETE", "PENDING_CREATE", "MAINTENANCE", "FAILED"},
		"settings.activationPolicy": {"ALWAYS", "NEVER", "ON_DEMAND"},
		"settings.availabilityType": {"ZONAL", "REGIONAL"},
	},
	defaults: `{"kind":"sql#instance","region":"us-central1","databaseVersion":"MYSQL_8_0","backendType":"SECOND_GEN",
		"instanceType":"CLOUD_SQL_INSTANCE","settings":{"kind":"sql#settings"}}`,
}

var sqlOperationTypes = enum{"IMPORT", "EXPORT", "CREATE", "UPDATE", "DELETE", "RESTART"}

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
		if r.busy != nil {
			return fail(http.StatusConflict, "operationInProgress",
				"Operation failed because another operation was already in progress.")
		}
		delete(c.doc, "name")
		return s.start(c, change{effect: e, operationType: operationType, target: r, guard: r, commit: func() {
			r.doc.merge(c.doc)
		}})
	})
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
	r, status := op.target, "PENDING"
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
