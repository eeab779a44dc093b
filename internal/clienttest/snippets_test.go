package clienttest

import (
	"testing"

	"github.com/gcpsettle/gcpsettle/internal/doctest"
)

func TestTheManualsGRPCSnippetsCompile(t *testing.T) {
	doctest.CompileSnippets(t, `
import (
	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
)

var (
	client *container.ClusterManagerClient
	req    *containerpb.CreateClusterRequest
)
`)
}
