package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/child"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/export"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/trust"
)

func newRun(stderr *notice.Printer) *cobra.Command {
	var flags proxyFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command with its Google API calls throttled, resent and checked",
		Long: `Run a command behind a proxy on loopback that throttles its calls to Google, over REST,
in batches and over gRPC, and resends those that a quota refuses. Answers come back
unchanged. Operations that the command does not poll are followed, while it runs and
after it exits, and a failure is printed when it is found.

The exit code is the command's. If that is 0, it becomes 121 when an operation
failed unseen, unless the same change then succeeded. With --strict it becomes 121
when any failed or a call that a quota refused never succeeded, and 122 when any is
unfinished. 125 is gcpsettle's own trouble; 126 and 127 are as in a shell.

With --hold, a failure or an unknown outcome becomes an HTTP error, often a 424. That
counts as seen, so add --strict if the script ignores statuses. Cloud SQL's
sslCerts.insert is never held, since a command that gave up would lose its private key.
Nor is a gRPC call, whose client may have a short deadline.

A duration needs its unit, as in 90s, 1h30m or 1d. A rate has no burst, and is written
like 20/s, 20qps, 600/minute or 2000/100s. --redis, or else GCPSETTLE_REDIS, takes
redis://[USER:PASSWORD@]HOST:PORT[/DB], rediss://, valkey:// or valkeys://, with the
password percent-encoded. While the store is down, each process goes on alone.
The file of --report is emptied before the command starts. --upstream gets the command's
credentials, with Google's Host header.

At the end it says which quotas held calls, which operations were slowest, and what may be
left behind. Under GitHub Actions it also writes annotations and a step summary. With
OTEL_EXPORTER_OTLP_ENDPOINT set, it exports spans and metrics, under TRACEPARENT if that is set.

The command gets HTTPS_PROXY, and your NO_PROXY less what covers googleapis.com. These
name files with what it trusted before and the run's CA: SSL_CERT_FILE, CURL_CA_BUNDLE,
REQUESTS_CA_BUNDLE, HTTPLIB2_CA_CERTS, GRPC_DEFAULT_SSL_ROOTS_FILE_PATH,
CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE, NODE_EXTRA_CA_CERTS, and NIX_SSL_CERT_FILE if it is
set. On macOS and Windows, GODEBUG gains x509sslcertoverrideplatform=1 unless you set that.`,
		Example: `  gcpsettle run -- kops delete cluster --yes
  gcpsettle run --strict --report report.json -- tofu apply
  gcpsettle run --rate 20/s --redis redis://127.0.0.1:6379 -- ./cleanup.sh
  gcpsettle run --hold -- ./script-that-never-polls.sh`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return usageError(cmd, errors.New("name a command, as in 'gcpsettle run -- tofu apply'"))
			}
			return checkSwitches(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			return run(cmd.Context(), flags, args, stderr)
		},
	}
	cmd.Flags().SetInterspersed(false) // what follows the command's name is the command's
	flags.addTo(cmd)
	return cmd
}

// switchValues are the words that people put after a flag that takes none.
var switchValues = []string{"true", "false", "yes", "no", "on", "off", "1", "0"}

// checkSwitches catches "--strict true -- CMD", which would run true(1) and succeed.
func checkSwitches(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() == 0 || len(args) == 1 || !slices.Contains(switchValues, strings.ToLower(args[0])) {
		return nil
	}
	var given []string
	for _, name := range []string{"strict", "hold", "verbose"} {
		if cmd.Flag(name).Changed {
			given = append(given, "--"+name)
		}
	}
	if given == nil {
		return nil
	}
	return usageError(cmd, fmt.Errorf("%q would be run as the command, since no value follows %s; write '%[3]s -- COMMAND' or '%[3]s=false -- COMMAND'",
		args[0], strings.Join(given, " or "), given[0]))
}

// run takes one command from its start to its report.
func run(ctx context.Context, flags proxyFlags, args []string, stderr *notice.Printer) (err error) {
	// The command's arguments stay out of the span, since they may hold a secret.
	s, err := openSession(ctx, flags, export.Config{Name: "gcpsettle run " + filepath.Base(args[0])}, stderr)
	if err != nil {
		return err
	}
	defer func() { s.close(err) }()
	signals := child.Catch() // from here on there are files to remove
	if err := s.start(ctx, listening{}); err != nil {
		return err
	}

	cmd := child.Command(args)
	cmd.Env = slices.Concat(os.Environ(), s.env(), s.telemetry.Env())
	if warning := caveat(runtime.GOOS, cmd.Path, os.Getenv); warning != "" {
		stderr.Warn(warning)
	}
	ended, err := child.Run(cmd, signals)
	if err != nil {
		return notStarted(args[0], err)
	}
	return s.finish(ended, signals)
}

func notStarted(name string, err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exit{code: exitNotFound, cause: fmt.Errorf("%s: command not found", name)}
	}
	if inner := errors.Unwrap(err); inner != nil {
		err = inner
	}
	return &exit{code: exitCannotExec, cause: fmt.Errorf("%s: cannot be run: %w", name, err)}
}

// caveat says why the program at path will not work through the proxy, if that can be told in advance.
func caveat(goos, path string, getenv func(string) string) string {
	name := filepath.Base(path)
	if strings.TrimSuffix(name, filepath.Ext(name)) == "gcloud" && trust.GcloudHasOwnProxy(getenv) {
		return "gcloud's proxy/address property takes its calls past gcpsettle; unset it and set HTTPS_PROXY instead"
	}
	if why := trust.WhyGoDistrusts(goos, path, getenv); why != "" {
		return name + "'s calls to Google are likely to fail, since " + why
	}
	return ""
}
