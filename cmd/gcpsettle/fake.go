package main

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/scenario"
)

const defaultFakePort = 8787

func newFake() *cobra.Command {
	var port uint16
	var names []string
	var list strings.Builder
	var choices []string
	for _, s := range scenario.All() {
		fmt.Fprintf(&list, "\n  %-15s %s", s.Name, s.About)
		choices = append(choices, s.Name+"\t"+s.About)
	}
	cmd := &cobra.Command{
		Use:   "fake [flags]",
		Short: "Serve a fake Google Cloud on loopback",
		Long: `Serve a fake of Compute Engine, GKE, Cloud SQL, Memorystore, Resource Manager, Service Usage,
IAM and Pub/Sub topics on loopback, and print its URL. It needs no account and checks no
credentials. Every project starts empty.

Scenarios:` + list.String(),
		Example: `  gcpsettle fake --scenario stockout &
  gcpsettle run --upstream http://127.0.0.1:8787 -- \
    curl -sH Content-Type:application/json -d '{"name":"data"}' \
    https://compute.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/disks`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, fmt.Errorf("fake takes no arguments; did you mean --scenario %s", args[0]))
			}
			cloud, err := scenario.New(names...)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
			if err != nil {
				return fmt.Errorf("%w; choose another --port, or 0 for a free one", err)
			}
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), "http://%s\n", listener.Addr()); err != nil {
				return err
			}
			return http.Serve(listener, cloud)
		},
	}
	cmd.Flags().Uint16Var(&port, "port", defaultFakePort, "listen on this `PORT` of 127.0.0.1; 0 picks a free one")
	cmd.Flags().StringSliceVar(&names, "scenario", []string{"healthy"}, "play the scenario with this `NAME`; give several to combine them")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("scenario", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	noFileCompletion(cmd, "port")
	return cmd
}
