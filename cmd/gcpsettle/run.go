package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

type runFlags struct {
	follow                  durationFlag
	hold, strict            bool
	rate                    rateFlag
	redis, report, upstream string
}

func newRun(stderr *notice.Printer) *cobra.Command {
	flags := runFlags{follow: durationFlag(10 * time.Minute)}
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command with its Google API calls throttled, resent and checked",
		Long: `Run a command behind a proxy on loopback that throttles its calls to Google's REST
APIs and resends those that a quota refuses. Answers come back unchanged. When the
command exits, the operations whose end it never saw are followed and reported.

The exit code is the command's. If that is 0, it becomes 121 when an operation
failed unseen. With --strict it becomes 121 when any failed, and 122 when any is
unfinished. 125 is gcpsettle's own trouble; 126 and 127 are as in a shell.`,
		Example: `  gcpsettle run -- kops delete cluster --yes
  gcpsettle run --strict --report report.json -- tofu apply
  gcpsettle run --rate 20/s --redis redis://127.0.0.1:6379 -- ./cleanup.sh
  gcpsettle run --hold -- ./script-that-never-polls.sh`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return usageError(cmd, errors.New("name a command, as in 'gcpsettle run -- tofu apply'"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			// An unset variable in a script must not send a test's traffic to Google.
			for _, name := range []string{"upstream", "redis", "report"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usageError(cmd, fmt.Errorf("--%s is empty", name))
				}
			}
			return run(cmd.Context(), flags, args, stderr)
		},
	}
	set := cmd.Flags()
	set.SetInterspersed(false) // what follows the command's name is the command's
	set.Var(&flags.follow, "follow", "how long to follow unfinished operations after the command exits")
	set.BoolVar(&flags.hold, "hold", false, "answer a call only when its operation has ended; not for Terraform or kops")
	set.Var(&flags.rate, "rate", "a fixed rate for each quota bucket, such as 20/s or 600/m")
	set.StringVar(&flags.redis, "redis", "", "share buckets with other runs through the Redis or Valkey at this `URL`")
	set.StringVar(&flags.report, "report", "", "write the report to this `FILE` as JSON")
	set.BoolVar(&flags.strict, "strict", false, "fail if any operation failed or is unfinished, seen or not")
	set.StringVar(&flags.upstream, "upstream", "", "send the intercepted Google traffic to this `URL`, such as the fake's")
	noFileCompletion(cmd, "follow", "rate", "redis", "upstream")
	return cmd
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
		if upstream, err = serverURL("upstream", flags.upstream); err != nil {
			return err
		}
		resume += " --endpoint " + upstream.String()
	}
	var store *redis.Client
	if flags.redis != "" {
		if store, err = openStore(ctx, flags.redis); err != nil {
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
		// Emptying it now also keeps an earlier run's report from passing for this one's.
		// It is appended to, since it may be the command's own stdout.
		if file, err = os.OpenFile(flags.report, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666); err != nil {
			return fmt.Errorf("cannot write the report: %w", err)
		}
		defer func() { _ = file.Close() }()
	}

	s := supervisor{flags: flags, upstream: upstream, limiter: limiter, stderr: stderr}
	result, end, err := s.supervise(ctx, args)
	if err != nil {
		return err
	}
	stderr.Print(result.Lines(resume)...)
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
