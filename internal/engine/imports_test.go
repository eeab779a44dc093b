package engine_test

import (
	"go/build"
	"strings"
	"testing"
)

// The engine's behaviour is tested through package transport.
func TestTheEngineImportsNoProtocol(t *testing.T) {
	for _, dir := range []string{".", "../apicall", "../observe", "../readahead", "../refusal", "../timelimit", "../../ratelimit"} {
		pkg, err := build.ImportDir(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			for _, protocol := range []string{"net/http", "grpc", "internal/rest", "adapter"} {
				if strings.Contains(path, protocol) {
					t.Errorf("package %s imports %s", pkg.Name, path)
				}
			}
		}
	}
}
