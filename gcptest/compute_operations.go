package gcptest

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// longestWait is how long Compute holds a /wait.
const longestWait = 2 * time.Minute

const fakeUser = "tester@example.com"

func routeComputeOperations(c *call, p []string) {
	switch {
	case c.is(http.MethodGet, p, 1):
		c.listOperations("items")
	case c.is(http.MethodGet, p, 2):
		c.poll(p[1], "get", getOperation)
	case c.is(http.MethodPost, p, 3) && p[2] == "wait":
		c.poll(p[1], "wait", waitOperation)
	}
}

func waitOperation(s *Server, c *call) reply {
	if c.op == nil || c.op.done {
		return getOperation(s, c)
	}
	until := c.Time.Add(min(c.op.end.Sub(c.Time), longestWait))
	return reply{later: func(ctx context.Context) (reply, error) {
		if err := sleep(ctx, time.Until(until)); err != nil {
			return reply{}, err
		}
		c.Time = s.lock()
		defer s.mu.Unlock()
		return getOperation(s, c), nil
	}}
}

func computeOperationName(op *operation) string {
	t := op.request.Time
	return fmt.Sprintf("operation-%d-%013x-%08x-%08x", t.UnixMilli(), t.UnixMicro(), op.id>>32, uint32(op.id))
}

type computeOperation struct {
	Kind              string           `json:"kind"`
	ID                uint64           `json:"id,string"`
	Name              string           `json:"name"`
	Zone              string           `json:"zone,omitempty"`
	ClientOperationID string           `json:"clientOperationId,omitempty"`
	OperationType     string           `json:"operationType"`
	TargetLink        string           `json:"targetLink"`
	TargetID          uint64           `json:"targetId,string"`
	Status            string           `json:"status"`
	User              string           `json:"user"`
	Progress          int              `json:"progress"`
	InsertTime        string           `json:"insertTime"`
	StartTime         string           `json:"startTime"`
	EndTime           string           `json:"endTime,omitempty"`
	Error             *operationErrors `json:"error,omitempty"`
	Warnings          []Warning        `json:"warnings,omitempty"`
	HTTPErrorStatus   int              `json:"httpErrorStatusCode,omitempty"`
	HTTPErrorMessage  string           `json:"httpErrorMessage,omitempty"`
	SelfLink          string           `json:"selfLink"`
	Region            string           `json:"region,omitempty"`
	GroupID           string           `json:"operationGroupId,omitempty"`
	Bulk              *bulkMetadata    `json:"instancesBulkInsertOperationMetadata,omitempty"`
}

// operationErrors is a failure as Compute and Cloud SQL report it.
type operationErrors struct {
	Kind   string           `json:"kind,omitempty"`
	Errors []operationError `json:"errors"`
}

type operationError struct {
	Kind    string `json:"kind,omitempty"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func showComputeOperation(s *Server, c *call, op *operation) []byte {
	parent, started := op.target.parent(), s.stamp(op.request.Time)
	o := computeOperation{
		Kind:              "compute#operation",
		ID:                op.id,
		Name:              op.name,
		ClientOperationID: op.requestID,
		OperationType:     op.operationType,
		TargetLink:        c.link(op.target.name),
		TargetID:          op.target.id,
		Status:            "RUNNING",
		User:              fakeUser,
		Progress:          op.percent(c.Time),
		InsertTime:        started,
		StartTime:         started,
		SelfLink:          c.link(parent + "/operations/" + op.name),
	}
	switch scopeField(parent) {
	case "zone":
		o.Zone = c.link(parent)
	case "region":
		o.Region = c.link(parent)
	}
	if op.bulk != nil {
		op.bulk.describe(c, op, &o)
	}
	if op.done {
		o.Status, o.EndTime, o.Warnings = "DONE", s.stamp(op.end), op.outcome.Warnings
	}
	if f := op.failure(); f != nil {
		o.Error = &operationErrors{Errors: []operationError{{Code: f.Code, Message: f.text()}}}
		o.HTTPErrorStatus, o.HTTPErrorMessage = f.Status, strings.ToUpper(http.StatusText(f.Status))
	}
	return encode(o)
}
