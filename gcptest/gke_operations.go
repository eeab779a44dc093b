package gcptest

import "encoding/json"

var (
	// operationStatuses serves GKE and Cloud SQL alike.
	operationStatuses = enum{"PENDING", "RUNNING", "DONE"}

	gkeOperationTypes = enum{
		"CREATE_CLUSTER", "DELETE_CLUSTER", "UPGRADE_MASTER", "UPGRADE_NODES", "REPAIR_CLUSTER", "UPDATE_CLUSTER",
		"CREATE_NODE_POOL", "DELETE_NODE_POOL", "SET_NODE_POOL_MANAGEMENT", "AUTO_REPAIR_NODES", "AUTO_UPGRADE_NODES",
		"SET_LABELS", "SET_MASTER_AUTH", "SET_NODE_POOL_SIZE", "SET_NETWORK_POLICY", "SET_MAINTENANCE_POLICY",
	}
)

type gkeOperation struct {
	Name               string          `json:"name"`
	Zone               string          `json:"zone"`
	OperationType      json.RawMessage `json:"operationType"`
	Status             json.RawMessage `json:"status"`
	StatusMessage      string          `json:"statusMessage,omitempty"`
	SelfLink           string          `json:"selfLink"`
	TargetLink         string          `json:"targetLink"`
	StartTime          string          `json:"startTime"`
	EndTime            string          `json:"endTime,omitempty"`
	Progress           gkeProgress     `json:"progress"`
	ClusterConditions  []gkeCondition  `json:"clusterConditions,omitempty"`
	NodepoolConditions []gkeCondition  `json:"nodepoolConditions,omitempty"`
	Error              *rpcStatus      `json:"error,omitempty"`
}

type gkeProgress struct {
	Metrics []gkeMetric `json:"metrics"`
}

type gkeMetric struct {
	Name     string `json:"name"`
	IntValue int    `json:"intValue,string"`
}

// A gkeCondition is a warning. With any canonical code but OK it would be a failure.
type gkeCondition struct {
	CanonicalCode string `json:"canonicalCode"`
	Message       string `json:"message"`
}

func showGKEOperation(s *Server, c *call, op *operation) []byte {
	// Links in GKE's operations name the project by number.
	r, number, status := op.target, s.projectNumber(op.target.project), "RUNNING"
	o := gkeOperation{
		Name:          op.name,
		Zone:          r.location,
		OperationType: gkeOperationTypes.value(op.operationType, c.intEnums()),
		SelfLink:      c.gkeLink(number, "projects/-/locations/"+r.location+"/operations/"+op.name),
		TargetLink:    c.gkeLink(number, r.name),
		StartTime:     s.stamp(op.request.Time),
	}
	total, done, steps := "CLUSTER_CONFIGURING_TOTAL", "CLUSTER_CONFIGURING", 10
	conditions := &o.ClusterConditions
	if r.kind == poolKind {
		total, done, steps = "NODES_TOTAL", "NODES_DONE", max(1, field[int](r.doc, "initialNodeCount"))
		conditions = &o.NodepoolConditions
	}
	o.Progress.Metrics = []gkeMetric{{total, steps}, {done, steps * op.percent(c.Time) / 100}}
	if op.done {
		status, o.EndTime = "DONE", s.stamp(op.end)
		for _, w := range op.outcome.Warnings {
			*conditions = append(*conditions, gkeCondition{"OK", w.Message})
		}
	}
	o.Status = operationStatuses.value(status, c.intEnums())
	if f := op.failure(); f != nil {
		o.StatusMessage = f.text()
		if !f.MessageOnly {
			o.Error = f.rpcStatus()
		}
	}
	return encode(o)
}
