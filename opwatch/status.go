package opwatch

import (
	"net/http"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

var grpcNames = map[string]string{
	"0": "OK", "1": "CANCELLED", "2": "UNKNOWN", "3": "INVALID_ARGUMENT", "4": "DEADLINE_EXCEEDED", "5": "NOT_FOUND",
	"6": "ALREADY_EXISTS", "7": "PERMISSION_DENIED", "8": "RESOURCE_EXHAUSTED", "9": "FAILED_PRECONDITION",
	"10": "ABORTED", "11": "OUT_OF_RANGE", "12": "UNIMPLEMENTED", "13": "INTERNAL", "14": "UNAVAILABLE",
	"15": "DATA_LOSS", "16": "UNAUTHENTICATED",
}

// grpcStatuses has the codes whose HTTP status a failure may keep.
var grpcStatuses = map[string]int{
	"INVALID_ARGUMENT":    http.StatusBadRequest,
	"FAILED_PRECONDITION": http.StatusBadRequest,
	"OUT_OF_RANGE":        http.StatusBadRequest,
	"PERMISSION_DENIED":   http.StatusForbidden,
	"NOT_FOUND":           http.StatusNotFound,
	"ALREADY_EXISTS":      http.StatusConflict,
}

// readStatus reads a google.rpc.Status, whose code is a gRPC number. A status of
// any other form is a failure too.
func readStatus(raw []byte, op *Operation) {
	if raw == nil {
		return
	}
	status, state := jsonscan.Scan(raw)
	code, message := enum(status.Text("code"), grpcNames), status.Text("message")
	switch {
	case code == "OK" && message == "", state == jsonscan.Complete && status.Len() == 0:
	case code == "" && message == "":
		op.fail("", string(raw))
		op.details = statusDetails(status.Raw("details"))
	default:
		op.fail(code, message)
		op.httpStatus, op.details = grpcStatuses[code], statusDetails(status.Raw("details"))
	}
}
