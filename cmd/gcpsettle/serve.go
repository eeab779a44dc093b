package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/child"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/envfile"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/export"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/monitor"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
)

type serveFlags struct {
	proxyFlags
	envFile           string
	port, metricsPort uint16
}

func newServe(stderr *notice.Printer) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve --env-file FILE [flags]",
		Short: "Serve the proxy of run for as long as a job or a pod lives",
		Long: `Serve the proxy of run on loopback, for any number of commands. Once it is ready, it
writes the variables that a client needs to the env file, as NAME=value lines that only
you can read. The certificate files go in the folder FILE.certs. GCPSETTLE_PID is among
the variables. A failed operation is printed when it is found.

On SIGTERM or SIGINT it stops listening, removes those files, follows what is unfinished,
and gives the account, the report and the exit code that run would after a command that
succeeded. A second signal cuts the following short, and counts as in run. SIGHUP is ignored.

The password and the CA are new at each start, so after a restart every client must read
the env file again. /healthz and /metrics are on the proxy's port, with its password, and
on --metrics-port without one. See 'gcpsettle run --help' for the other flags.`,
		Example: `  gcpsettle serve --env-file gcpsettle.env &
  until [ -s gcpsettle.env ]; do sleep 0.1; done
  set -a; . ./gcpsettle.env; set +a
  tofu apply && gcloud compute instances list
  kill "$GCPSETTLE_PID"; wait "$GCPSETTLE_PID"`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := errors.Join(flags.check(cmd), checkValues(cmd, "env-file")); err != nil {
				return err
			}
			if len(args) > 0 {
				return usageError(cmd, errors.New("serve takes no arguments, and a switch such as --strict no value; to wrap one command, use run"))
			}
			if flags.envFile == "" || flags.envFile == "-" {
				return usageError(cmd, errors.New("name a file for the clients' variables, as in 'gcpsettle serve --env-file gcpsettle.env'"))
			}
			return serve(cmd.Context(), flags, stderr)
		},
	}
	flags.addTo(cmd)
	set := cmd.Flags()
	set.StringVar(&flags.envFile, "env-file", "", "write the clients' variables to this `FILE`")
	set.Uint16Var(&flags.port, "port", 0, "listen on this `PORT` of 127.0.0.1 (default any that is free)")
	set.Uint16Var(&flags.metricsPort, "metrics-port", 0, "also serve /healthz and /metrics on this `PORT` of 127.0.0.1, with no password")
	noFileCompletion(cmd, "port", "metrics-port")
	return cmd
}

func serve(ctx context.Context, flags serveFlags, stderr *notice.Printer) (err error) {
	// This comes first, so that a second server leaves the report of the first alone.
	if err := envfile.Claim(ctx, flags.envFile, os.Getenv); err != nil {
		return err
	}
	pages, err := monitor.New()
	if err != nil {
		return err
	}
	s, err := openSession(ctx, flags.proxyFlags, export.Config{Reader: pages.Reader}, stderr)
	if err != nil {
		return err
	}
	defer func() { s.close(err) }()
	signals := child.Catch()
	signal.Ignore(syscall.SIGHUP) // the shell that started it may end long before its clients

	if err := s.start(ctx, listening{lasting: true, port: flags.port, certDir: flags.envFile + ".certs", local: pages}); err != nil {
		return err
	}
	if err := monitor.Observe(s.telemetry.Meter(), s.calls); err != nil {
		return err
	}
	if flags.metricsPort != 0 {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", flags.metricsPort))
		if err != nil {
			return fmt.Errorf("%w; choose another --metrics-port", err)
		}
		server := &http.Server{Handler: pages, ReadHeaderTimeout: time.Minute}
		go func() { _ = server.Serve(listener) }()
		defer func() { _ = server.Close() }()
	}
	if err := envfile.Write(flags.envFile, s.env()); err != nil {
		return err
	}
	stderr.Print("serving on " + s.proxy.URL().Host + "; the clients' variables are in " + flags.envFile)

	for sig := range signals {
		if child.Stops(sig) {
			break
		}
	}
	_ = os.Remove(flags.envFile) // if it stays, the next server replaces it
	return s.finish(child.Exit{}, signals)
}

func newHealth() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:               "health --env-file FILE",
		Short:             "Exit 0 if the server that wrote an env file answers, and otherwise 1",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if file == "" {
				return usageError(cmd, errors.New("name the server's file, as in 'gcpsettle health --env-file gcpsettle.env'"))
			}
			if err := envfile.Check(cmd.Context(), file); err != nil {
				return &exit{code: 1, cause: err}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&file, "env-file", "", "the `FILE` that serve was given")
	return cmd
}
