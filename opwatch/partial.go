package opwatch

import "github.com/gcpsettle/gcpsettle/internal/jsonscan"

// readWarnings reads the keys that several APIs use for warnings and partial failures.
func readWarnings(doc jsonscan.Object, op *Operation) {
	metadata := doc.Object("metadata")
	for _, key := range []string{"warnings", "warning"} {
		for raw := range jsonscan.Elements(metadata.Raw(key)) {
			if warning := jsonscan.Text(raw); warning != "" {
				op.warn("", warning)
			}
		}
	}
	for _, p := range problems(metadata.Raw("partialFailures")) {
		op.warn(partialResult, p.Message)
	}
	if count := metadata.Text("failureCount"); count != "" && count != "0" {
		op.warn(partialResult, count+" items failed")
	}
}
