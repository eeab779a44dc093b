package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/actions"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/export"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

type runFlags struct {
	follow, maxDelay        durationFlag
	hold, strict, verbose   bool
	rate                    rateFlag
	redis, report, upstream string
}

func newRun(stderr *notice.Printer) *cobra.Command {
	flags := runFlags{follow: durationFlag(10 * time.Minute)}
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command with its Google API calls throttled, resent and checked",
		Long: `Run a command behind a proxy on loopback that throttles its calls to Google's REST
APIs and resends those that a quota refuses. Answers come back unchanged. Operations
that the command does not poll are followed, while it runs and after it exits, and
a failure is printed when it is found.

The exit code is the command's. If that is 0, it becomes 121 when an operation
failed unseen, unless the same change then succeeded. With --strict it becomes 121
when any failed, and 122 when any is unfinished. 125 is gcpsettle's own trouble;
126 and 127 are as in a shell.

With --hold, a failure or an unknown outcome becomes an HTTP error, often a 424. That
counts as seen, so add --strict if the script ignores statuses. Cloud SQL's
sslCerts.insert is never held, since a command that gave up would lose its private key.

A duration needs its unit, as in 90s, 5min or 1h30m. A rate has no burst, and is written
like 20/s, 600/minute or 2000/100s. --redis takes redis://[USER:PASSWORD@]HOST:PORT[/DB]
or rediss://, with the password percent-encoded, and the store must work at the start.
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
  gcpsettle run --max-delay 5m -- kops update cluster --yes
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
			// An unset variable in a script must not send a test's traffic to Google, or use up --strict.
			for _, name := range []string{"upstream", "redis", "report"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usageError(cmd, fmt.Errorf("--%s is empty", name))
				} else if strings.HasPrefix(flag.Value.String(), "--") {
					return usageError(cmd, fmt.Errorf("--%s needs a value, and is followed by a word that starts with --", name))
				}
			}
			if cmd.Flag("max-delay").Changed && flags.maxDelay == 0 {
				return usageError(cmd, errors.New("--max-delay must be above zero"))
			}
			return run(cmd.Context(), flags, args, stderr)
		},
	}
	set := cmd.Flags()
	set.SetInterspersed(false) // what follows the command's name is the command's
	set.Var(&flags.follow, "follow", "how long to follow unfinished operations after the command exits; 0 sends no poll at all")
	set.Var(&flags.maxDelay, "max-delay", "how long any call may be queued and resent (default 100s for a change, 4m30s for a read); not for Terraform")
	set.BoolVar(&flags.hold, "hold", false, "answer a call only when its operation has ended; not for Terraform or kops")
	set.Var(&flags.rate, "rate", "a fixed rate for each quota bucket, such as 20/s or 600/m")
	set.StringVar(&flags.redis, "redis", "", "share buckets with other runs through the Redis or Valkey at this `URL`")
	set.StringVar(&flags.report, "report", "", "write the report to this `FILE` as JSON; - is stdout")
	set.BoolVar(&flags.strict, "strict", false, "fail if any operation failed or is unfinished, seen or not")
	set.StringVar(&flags.upstream, "upstream", "", "send the intercepted Google traffic to this `URL`, such as the fake's")
	set.BoolVarP(&flags.verbose, "verbose", "v", false, "print each request to Google, and each wait and resend")
	cmd.SetFlagErrorFunc(runFlagError)
	noFileCompletion(cmd, "follow", "max-delay", "rate", "redis", "upstream")
	return cmd
}

// runFlagError answers wait's flag with the one that run has for the purpose.
func runFlagError(cmd *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	if errors.As(err, &unknown) && unknown.GetSpecifiedName() == "endpoint" {
		err = errors.New("--endpoint is a flag of wait; to send the command's calls to another server, write --upstream URL")
	}
	return usageError(cmd, err)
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

func noFileCompletion(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions))
	}
}

// run checks all that can be wrong before the command starts, runs it, and reports.
func run(ctx context.Context, flags runFlags, args []string, stderr *notice.Printer) (err error) {
	var upstream *url.URL
	resume := "gcpsettle wait"
	if flags.upstream != "" {
		upstream, err = serverURL("upstream", flags.upstream)
		if err != nil {
			return err
		}
		resume += " --endpoint " + upstream.String()
	}
	var store *redis.Client
	if flags.redis != "" {
		store, err = openStore(ctx, flags.redis)
		if err != nil {
			return err
		}
		defer func() { _ = store.Close() }()
	}
	limiter, err := newLimiter(flags.rate, store, stderr)
	if err != nil {
		return err
	}
	var file *os.File
	if flags.report != "" {
		file, err = openReport(flags.report)
		if err != nil {
			return fmt.Errorf("cannot write the report: %w", err)
		}
		defer func() { _ = file.Close() }()
	}

	// The command's arguments stay out of the span, since they may hold a secret.
	telemetry := export.Start(ctx, export.Config{Name: "gcpsettle run " + filepath.Base(args[0]), Version: version(), Warn: func(text string) { stderr.Print(text) }})
	defer func() { telemetry.Close(exitCodeOf(err)) }()

	s := supervisor{flags: flags, upstream: upstream, limiter: limiter, telemetry: telemetry, stderr: stderr}
	result, end, err := s.supervise(ctx, args)
	if err != nil {
		return err
	}
	// The lines come first, and so end any that the command has left unfinished.
	stderr.Print(result.Lines(resume)...)
	if err := actions.Publish(result, os.Getenv, os.Stderr); err != nil {
		stderr.Print(err.Error())
	}
	if file != nil {
		if err := errors.Join(report.WriteJSON(file, result), file.Close()); err != nil {
			end.cause = fmt.Errorf("cannot write the report: %w", err)
			if end.code == 0 {
				end.code = exitTrouble
			}
		}
	}
	return end
}

func openReport(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdout, nil
	}
	// Emptying it now also keeps an earlier run's report from passing for this one's.
	// It is appended to, since it may be the command's own stdout.
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
}

func exitCodeOf(err error) int {
	var end *exit
	if errors.As(err, &end) {
		return end.code
	}
	return exitTrouble
}
