package opwatch

import (
	"cmp"
	"net/url"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

var cloudSQL = &dialect{
	name:    "sql",
	matches: hasKind("sql#operation"),
	read: func(doc jsonscan.Object, op *Operation) bool {
		op.Name, op.Type, op.Target = doc.Text("name"), enum(doc.Text("operationType"), sqlTypes), below(doc.Text("targetLink"))
		op.Status = enum(doc.Text("status"), sqlStatuses)
		op.Done = op.Status == "DONE"
		if warning := doc.Object("apiWarning"); warning.Len() > 0 {
			op.warn(warning.Text("code"), warning.Text("message"))
		}
		if op.Done {
			readErrorList(doc, op)
		}
		return op.Status != ""
	},
	locate: func(doc jsonscan.Object, op *Operation, call *url.URL) address {
		project, _ := apiurl.Scope(call.Path)
		scopes := []string{selfScope(doc), "projects/" + cmp.Or(doc.Text("targetProject"), project)}
		found := at(callPrefix(call, "projects"), operationIn(op.Name, scopes, "projects/*"))
		found.params = only(call.RawQuery, "location")
		return found
	},
}

var (
	sqlStatuses = map[string]string{"1": "PENDING", "2": "RUNNING", "3": "DONE"}
	sqlTypes    = map[string]string{"1": "IMPORT", "2": "EXPORT", "3": "CREATE", "4": "UPDATE", "5": "DELETE", "6": "RESTART"}
)

// SQLInstanceReadiness waits until a Cloud SQL instance is RUNNABLE, which it
// also is when its owner has stopped it. FAILED and SUSPENDED end the wait.
func SQLInstanceReadiness() Readiness {
	return Readiness{
		Applies: func(op Operation) bool {
			return op.dialect == cloudSQL && fits(op.Target, "projects/*/instances/*")
		},
		Check: func(resource []byte) (string, Health) {
			doc, _ := jsonscan.Scan(resource)
			switch state := doc.Text("state"); state {
			case "RUNNABLE":
				return state, Ready
			case "FAILED", "SUSPENDED":
				return state, Broken
			default:
				return state, Pending
			}
		},
	}
}
