package opwatch

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

var cloudSQL = &dialect{
	name:    "sql",
	matches: hasKind("sql#operation"),
	read: func(doc jsonscan.Object, op *Operation) bool {
		op.Name, op.Type, op.Target = doc.Text("name"), sqlType(doc), below(doc.Text("targetLink"))
		op.Status = enum(doc.Text("status"), sqlStatuses)
		op.Done = op.Status == "DONE"
		if warning := doc.Object("apiWarning"); warning.Len() > 0 {
			op.warn(enum(warning.Text("code"), sqlWarnings), warning.Text("message"))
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

// The cloud.google.com/go clients ask for enums as numbers.
var (
	sqlStatuses = map[string]string{"0": "SQL_OPERATION_STATUS_UNSPECIFIED", "1": "PENDING", "2": "RUNNING", "3": "DONE"}
	sqlWarnings = map[string]string{
		"0": "SQL_API_WARNING_CODE_UNSPECIFIED", "1": "REGION_UNREACHABLE", "2": "MAX_RESULTS_EXCEEDS_LIMIT",
		"3": "COMPROMISED_CREDENTIALS", "4": "INTERNAL_STATE_FAILURE",
	}
	sqlStates = map[string]string{
		"0": "SQL_INSTANCE_STATE_UNSPECIFIED", "1": "RUNNABLE", "2": "SUSPENDED", "3": "PENDING_DELETE",
		"4": "PENDING_CREATE", "5": "MAINTENANCE", "6": "FAILED", "7": "ONLINE_MAINTENANCE", "8": "REPAIRING",
	}
	sqlTypes = map[string]string{
		"0": "SQL_OPERATION_TYPE_UNSPECIFIED", "1": "IMPORT", "2": "EXPORT", "3": "CREATE", "4": "UPDATE", "5": "DELETE",
		"6": "RESTART", "7": "BACKUP", "8": "SNAPSHOT", "9": "BACKUP_VOLUME", "10": "DELETE_VOLUME",
		"11": "RESTORE_VOLUME", "12": "INJECT_USER", "14": "CLONE", "15": "STOP_REPLICA", "16": "START_REPLICA",
		"17": "PROMOTE_REPLICA", "18": "CREATE_REPLICA", "19": "CREATE_USER", "20": "DELETE_USER", "21": "UPDATE_USER",
		"22": "CREATE_DATABASE", "23": "DELETE_DATABASE", "24": "UPDATE_DATABASE", "25": "FAILOVER", "26": "DELETE_BACKUP",
		"27": "RECREATE_REPLICA", "28": "TRUNCATE_LOG", "29": "DEMOTE_MASTER", "30": "MAINTENANCE",
		"31": "ENABLE_PRIVATE_IP", "32": "DEFER_MAINTENANCE", "33": "CREATE_CLONE", "34": "RESCHEDULE_MAINTENANCE",
		"35": "START_EXTERNAL_SYNC", "36": "LOG_CLEANUP", "37": "AUTO_RESTART", "38": "REENCRYPT", "39": "SWITCHOVER",
		"40": "UPDATE_BACKUP", "42": "ACQUIRE_SSRS_LEASE", "43": "RELEASE_SSRS_LEASE", "44": "RECONFIGURE_OLD_PRIMARY",
		"45": "CLUSTER_MAINTENANCE", "46": "SELF_SERVICE_MAINTENANCE", "47": "SWITCHOVER_TO_REPLICA",
		"48": "MAJOR_VERSION_UPGRADE", "49": "ADVANCED_BACKUP", "50": "MANAGE_BACKUP", "51": "ENHANCED_BACKUP",
		"52": "REPAIR_READ_POOL", "53": "CREATE_READ_POOL", "54": "PRE_CHECK_MAJOR_VERSION_UPGRADE",
		"55": "SETUP_MIGRATION", "56": "CREATE_BLUE_GREEN_DEPLOYMENT", "57": "SWITCHOVER_BLUE_GREEN_DEPLOYMENT",
		"58": "DELETE_BLUE_GREEN_DEPLOYMENT", "64": "RECONCILE_NETWORKING",
	}
	// sqlBetaTypes are those that v1beta4 numbers differently from v1.
	sqlBetaTypes = map[string]string{
		"55": "CREATE_BLUE_GREEN_DEPLOYMENT", "56": "SWITCHOVER_BLUE_GREEN_DEPLOYMENT",
		"57": "DELETE_BLUE_GREEN_DEPLOYMENT", "58": "SETUP_MIGRATION", "59": "AGENT_SEND_MESSAGE",
	}
)

func sqlType(doc jsonscan.Object) string {
	value := doc.Text("operationType")
	if name, ok := sqlBetaTypes[value]; ok && strings.Contains(doc.Text("selfLink"), "/sql/v1beta4/") {
		return name
	}
	return enum(value, sqlTypes)
}

// SQLInstanceReadiness waits until a Cloud SQL instance is RUNNABLE, which it
// also is when its owner has stopped it. FAILED and SUSPENDED end the wait.
func SQLInstanceReadiness() Readiness {
	return Readiness{
		name: sqlInstanceTest,
		Applies: func(op Operation) bool {
			return op.dialect == cloudSQL && fits(op.Target, "projects/*/instances/*")
		},
		Check: func(resource []byte) (string, Health) {
			doc, _ := jsonscan.Scan(resource)
			switch state := enum(doc.Text("state"), sqlStates); state {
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
