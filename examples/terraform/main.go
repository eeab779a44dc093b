// Command terraform-provider-gke is an example provider for OpenTofu and
// Terraform. It manages GKE node pools, and leaves all waiting to gcpsettle.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/gcpsettle/gcpsettle/examples/terraform/provider"
)

func main() {
	// A plugin's standard error shows in its host's log under TF_LOG=debug.
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	opts := providerserver.ServeOpts{Address: "example.com/gcpsettle/gke"}
	if err := providerserver.Serve(context.Background(), provider.New(logger), opts); err != nil {
		log.Fatal(err)
	}
}
