package opwatch_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

func TestAnEnumMeansTheSameAsANumber(t *testing.T) {
	condition := func(more string) string {
		return gkeOp(`"status":3,"clusterConditions":[{"message":"m",` + more + `}]`)
	}
	sql := func(prefix, more string) string {
		return `{"kind":"sql#operation","status":3,"selfLink":"https://sqladmin.googleapis.com` + prefix + `/projects/p/operations/o",` + more + `}`
	}
	for _, c := range []struct{ body, name, number, want string }{
		{condition(`"code":#`), "CA_EXPIRING", "9", " [] [CA_EXPIRING: m]"},
		{condition(`"code":#,"canonicalCode":9`), "CA_EXPIRING", "9", " [] [CA_EXPIRING: m]"},
		{condition(`"code":#,"canonicalCode":7`), "NODE_SERVICE_ACCOUNT_MISSING_PERMISSIONS", "10", " [] [NODE_SERVICE_ACCOUNT_MISSING_PERMISSIONS: m]"},
		{condition(`"code":#,"canonicalCode":8`), "GCE_STOCKOUT", "1", " [GCE_STOCKOUT: m] []"},
		{condition(`"code":#`), "CLOUD_KMS_KEY_DESTROYED", "11", " [CLOUD_KMS_KEY_DESTROYED: m] []"},
		{condition(`"code":#,"canonicalCode":13`), "UNKNOWN", "0", " [INTERNAL: m] []"},
		{condition(`"canonicalCode":#`), "FAILED_PRECONDITION", "9", " [FAILED_PRECONDITION: m] []"},
		{condition(`"canonicalCode":#`), "OK", "0", " [] [m]"},
		{sql("/v1", `"apiWarning":{"code":#}`), "COMPROMISED_CREDENTIALS", "3", " [] [COMPROMISED_CREDENTIALS]"},
		{sql("/v1", `"operationType":#`), "CREATE_USER", "19", "CREATE_USER [] []"},
		{sql("/v1", `"operationType":#`), "SETUP_MIGRATION", "55", "SETUP_MIGRATION [] []"},
		{sql("/sql/v1beta4", `"operationType":#`), "SETUP_MIGRATION", "58", "SETUP_MIGRATION [] []"},
		{sql("/sql/v1beta4", `"operationType":#`), "CLONE", "14", "CLONE [] []"},
	} {
		for _, value := range []string{`"` + c.name + `"`, c.number} {
			body := strings.Replace(c.body, ":#", ":"+value, 1)
			op, _ := opwatch.Parse([]byte(body))
			if got := fmt.Sprintf("%s %v %v", op.Type, op.Errors, op.Warnings); got != c.want || !op.Done {
				t.Errorf("got %q, want %q from %s", got, c.want, body)
			}
		}
	}
}

func TestACloudSQLInstancesStateMayBeANumber(t *testing.T) {
	for number, want := range map[string]opwatch.Health{"1": opwatch.Ready, "2": opwatch.Broken, "4": opwatch.Pending, "6": opwatch.Broken} {
		if state, got := opwatch.SQLInstanceReadiness().Check([]byte(`{"state":` + number + `}`)); got != want {
			t.Errorf("state %s is %s and %v, want %v", number, state, got, want)
		}
	}
}
