package gcptest

import "fmt"

const serviceOperationPrefix = "acf."

func projectOperationName(op *operation) string {
	if op.effect == creates {
		return fmt.Sprint("cp.", op.id)
	}
	return fmt.Sprint("dp.", op.id)
}

func serviceOperationName(op *operation) string {
	return fmt.Sprintf("%sp2-%s-00000000-0000-4000-8000-%012x", serviceOperationPrefix, numberOf(op.request.Project), uint32(op.id))
}

// A setupOperation is a google.longrunning operation whose name holds no project.
type setupOperation struct {
	Name     string     `json:"name"`
	Metadata document   `json:"metadata,omitempty"`
	Done     bool       `json:"done,omitempty"`
	Error    *rpcStatus `json:"error,omitempty"`
	Response document   `json:"response,omitempty"`
}

// typed returns d as a google.protobuf.Any of the named message.
func typed(message string, d document) document {
	d.set("@type", "type.googleapis.com/"+message)
	return d
}

func showSetupOperation(_ *Server, c *call, op *operation) []byte {
	o := setupOperation{Name: "operations/" + op.name, Done: op.done}
	if f := op.failure(); f != nil {
		o.Error = f.rpcStatus()
	} else if op.done {
		o.Response = op.response(c)
	}
	switch {
	case op.request.Service == serviceUsage:
		o.Metadata = typed(serviceUsageTypes+"OperationMetadata", document{})
	case c.version == "v1" && c.Class == Write:
		// Resource Manager v1 first answers with the name alone.
	default:
		o.Metadata = projectMetadata(c, op)
	}
	return encode(o)
}

func getSetupOperation(s *Server, c *call) reply {
	if c.op == nil {
		return c.notFound("operations/" + c.id)
	}
	return c.ok(s.showOperation(c, c.op))
}
