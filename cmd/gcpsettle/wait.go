package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/child"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/waitarg"
	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

type waitFlags struct {
	endpoint     string
	json, noAuth bool
	timeout      durationFlag
	scope        waitarg.Scope
}

func newWait(stderr *notice.Printer) *cobra.Command {
	flags := waitFlags{timeout: durationFlag(4 * time.Hour)}
	cmd := &cobra.Command{
		Use:   "wait [flags] OPERATION-OR-FILE...",
		Short: "Follow operations to their end",
		Long: `Follow operations to their end, with Application Default Credentials. Name each by
its URL, such as a selfLink, by a resume token, or by its name or bare ID. The flags
supply what a name or ID leaves out; its form tells the API for Compute, GKE, Cloud SQL,
Resource Manager and Service Usage. Credentials go only to hosts under googleapis.com,
or to the server that --endpoint names.

A file, or - for stdin, holds a list of those, or a report of run or wait. What is
unfinished in a report is followed, and its failures stand unless they were made good.

The exit code is 0 if all succeeded, and 121 if any failed. Otherwise it is 125 if a link
or name leads to no operation, and 122 if any is unfinished. 125 is also gcpsettle's own trouble.`,
		Example: `  gcpsettle wait https://www.googleapis.com/compute/v1/projects/P/zones/Z/operations/NAME
  gcpsettle wait --json --timeout 30m gcpsettle1.eyJkaWFsZWN0Ijo...
  gcpsettle wait report.json
  gcpsettle wait --api redis --project P --region us-central1 "$ID"
  gcpsettle wait --endpoint http://127.0.0.1:8787 --no-auth "$LINK"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageError(cmd, errors.New("name an operation by its link, token, name or ID, or give a report's file or - for stdin"))
			}
			if flags.timeout == 0 {
				return usageError(cmd, errors.New("--timeout must be above zero"))
			}
			if cmd.Flag("endpoint").Changed {
				if _, err := serverURL("endpoint", flags.endpoint); err != nil {
					return err
				}
			}
			return wait(cmd.Context(), flags, args, cmd.InOrStdin(), cmd.OutOrStdout(), stderr)
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.endpoint, "endpoint", "", "ask the server at this `URL`, whatever host a link or token names")
	set.BoolVar(&flags.json, "json", false, "print the outcomes as JSON")
	set.BoolVar(&flags.noAuth, "no-auth", false, "look for no credentials and send none, as for the fake")
	set.Var(&flags.timeout, "timeout", "how long to wait")
	set.StringVar(&flags.scope.API, "api", "", "the `API` of a name or ID, such as redis or run, or with a version, file/v1beta1")
	set.StringVar(&flags.scope.Project, "project", "", "the `PROJECT` of a bare ID")
	set.StringVar(&flags.scope.Zone, "zone", "", "the `ZONE` of a bare ID")
	set.StringVar(&flags.scope.Region, "region", "", "the `REGION` of a bare ID")
	set.StringVar(&flags.scope.Location, "location", "", "the `LOCATION` of a bare ID")
	set.BoolVar(&flags.scope.Global, "global", false, "a bare ID is that of a global operation")
	noFileCompletion(cmd, "endpoint", "timeout", "api", "project", "zone", "region", "location")
	cmd.SetFlagErrorFunc(waitFlagError)
	return cmd
}

// waitFlagError answers a flag of run with its counterpart.
func waitFlagError(cmd *cobra.Command, err error) error {
	counterparts := map[string]string{
		"upstream": "--endpoint URL, and for the fake --no-auth too",
		"follow":   "--timeout",
		"report":   "a report's file as an argument, and prints its own with --json",
	}
	var unknown *pflag.NotExistError
	if errors.As(err, &unknown) && counterparts[unknown.GetSpecifiedName()] != "" {
		name := unknown.GetSpecifiedName()
		err = fmt.Errorf("--%s is a flag of run; wait takes %s", name, counterparts[name])
	}
	return usageError(cmd, err)
}

func wait(ctx context.Context, flags waitFlags, args []string, stdin io.Reader, stdout io.Writer, stderr *notice.Printer) error {
	watcher := opwatch.Watcher{Endpoint: flags.endpoint, Timeout: time.Duration(flags.timeout)}
	// Every argument is checked before credentials are looked for or anything is sent.
	input, err := waitarg.Read(args, flags.scope, stdin, &watcher)
	if err != nil {
		return err
	}
	stderr.Print(input.Notes...)
	if slices.ContainsFunc(input.Items, func(item waitarg.Item) bool { return item.Recorded == nil }) {
		watcher.Transport, err = waitTransport(ctx, flags.noAuth, transport.OnResend(stderr.Resending))
		if err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go stopOnSignal(ctx, child.Catch(), stop)

	result := newWaitResult(followAll(ctx, watcher, input.Items, stderr), input.Missing)
	end := &exit{code: result.ExitCode}
	var interrupt *exit
	if errors.As(context.Cause(ctx), &interrupt) {
		end, result.ExitCode = interrupt, interrupt.code
	}
	if err := printWait(stdout, flags, result); err != nil {
		return fmt.Errorf("cannot print the outcome: %w", err)
	}
	return end
}

// followAll waits for every item at once.
func followAll(ctx context.Context, watcher opwatch.Watcher, items []waitarg.Item, stderr *notice.Printer) []ending {
	named := make([]opwatch.Operation, len(items))
	for i, item := range items {
		named[i] = item.Operation
	}
	progress := notice.ShowProgress(os.Stderr, named)
	defer progress.Stop()
	endings := make([]ending, len(items))
	var waits sync.WaitGroup
	for i, item := range items {
		if item.Recorded != nil {
			endings[i].operation = *item.Recorded
			progress.End(i)
			continue
		}
		own := watcher
		own.OnProgress = func(op opwatch.Operation) { progress.Update(i, op) }
		waits.Go(func() {
			op, err := own.Wait(ctx, item.Operation)
			endings[i] = endingOf(item, op, err)
			progress.End(i)
			if endings[i].missing != nil && len(items) > 1 { // The others may take hours.
				stderr.Warn("there is no operation at " + item.Link)
			}
		})
	}
	waits.Wait()
	return endings
}

func waitTransport(ctx context.Context, noAuth bool, notices transport.Option) (http.RoundTripper, error) {
	if noAuth {
		return transport.New(nil, notices), nil
	}
	client, err := transport.NewClient(ctx, notices)
	if err != nil {
		return nil, fmt.Errorf("no usable credentials (%w); run 'gcloud auth application-default login', or pass --no-auth for the fake", err)
	}
	return client.Transport, nil
}
