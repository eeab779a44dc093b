package clienttest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

func TestEveryValueOfGKEsEnumsMeansTheSameAsANumber(t *testing.T) {
	for members, names := range map[string]map[int32]string{
		`"status":#`:                                   containerpb.Operation_Status_name,
		`"status":3,"operationType":#`:                 containerpb.Operation_Type_name,
		`"status":3,"clusterConditions":[{"code":#}]`:  containerpb.StatusCondition_Code_name,
		`"status":3,"nodepoolConditions":[{"code":#}]`: containerpb.StatusCondition_Code_name,
	} {
		read := func(value string) string {
			op, ok := opwatch.Parse([]byte(`{"name":"o","selfLink":"/operations/o",` + strings.Replace(members, "#", value, 1) + `}`))
			return fmt.Sprint(ok, op.Done, op.Status, op.Type, op.Errors, op.Warnings)
		}
		for number, name := range names {
			if got, want := read(fmt.Sprint(number)), read(strconv.Quote(name)); got != want {
				t.Errorf("%s with %d gives %s, and with %s gives %s", members, number, got, name, want)
			}
		}
	}
}
