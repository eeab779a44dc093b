package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/grpcfront"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/scenario"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/tlsfront"
)

const defaultFakePort = 8787

func newFake() *cobra.Command {
	var port uint16
	var names []string
	var caFile string
	var list strings.Builder
	var choices []string
	for _, s := range scenario.All() {
		fmt.Fprintf(&list, "\n  %-15s %s", s.Name, s.About)
		choices = append(choices, s.Name+"\t"+s.About)
	}
	cmd := &cobra.Command{
		Use:   "fake [flags]",
		Short: "Serve a fake Google Cloud on loopback",
		Long: `Serve a fake of Compute Engine, GKE, Cloud SQL, Cloud Run, Memorystore, Resource Manager,
Service Usage, IAM, Cloud Storage, Cloud DNS, Pub/Sub topics and OAuth tokens on loopback, and
print its URL. It needs no account and checks no credentials. Every project starts empty.

REST and gRPC share the port and the resources. Give a gRPC client the address, and no TLS.

With --ca-file it is also an HTTPS proxy, for a tool that has no setting for its endpoint:
give the tool the URL in HTTPS_PROXY, and the file in SSL_CERT_FILE.

To change the scenarios and keep the resources, PUT their names to /scenario.

Scenarios:` + list.String(),
		Example: `  gcpsettle fake --scenario stockout &
  gcpsettle run --upstream http://127.0.0.1:8787 -- \
    curl -sH Content-Type:application/json -d '{"name":"data"}' \
    https://compute.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/disks

  gcpsettle fake --ca-file ca.pem &
  curl -X PUT -d spent-quota,iam-429 http://127.0.0.1:8787/scenario
  HTTPS_PROXY=http://127.0.0.1:8787 SSL_CERT_FILE=ca.pem kops delete cluster --yes`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, fmt.Errorf("fake takes no arguments; did you mean --scenario %s", args[0]))
			}
			if cmd.Flag("ca-file").Changed && caFile == "" {
				return usageError(cmd, errors.New("--ca-file is empty"))
			}
			cloud, err := scenario.New(names...)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
			if err != nil {
				return fmt.Errorf("%w; choose another --port, or 0 for a free one", err)
			}
			defer func() { _ = listener.Close() }()
			// The file is written once the port is ours, so that a second fake cannot spoil the first one's.
			handler := grpcfront.New(cloud)
			if caFile != "" {
				handler, err = asProxy(handler, caFile)
				if err != nil {
					return err
				}
			}
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), "http://%s\n", listener.Addr()); err != nil {
				return err
			}
			return grpcfront.NewServer(handler).Serve(listener)
		},
	}
	cmd.Flags().StringVar(&caFile, "ca-file", "", "also serve as an HTTPS proxy, and write the certificate that its clients must trust to this `FILE`")
	cmd.Flags().Uint16Var(&port, "port", defaultFakePort, "listen on this `PORT` of 127.0.0.1; 0 picks a free one")
	cmd.Flags().StringSliceVar(&names, "scenario", []string{"healthy"}, "play the scenario with this `NAME`; give several to combine them")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("scenario", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	noFileCompletion(cmd, "port")
	return cmd
}

// asProxy makes the fake an HTTPS proxy too, with a new authority whose certificate goes in caFile.
func asProxy(cloud http.Handler, caFile string) (http.Handler, error) {
	ca, err := authority.New()
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(caFile, ca.PEM(), 0o666); err != nil {
		return nil, fmt.Errorf("cannot write the CA certificate: %w", err)
	}
	return tlsfront.New(ca.Issue, cloud), nil
}
