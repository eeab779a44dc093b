// Newproject sets up a project on Google's generated clients, with no sleep and
// no retry, in a fake cloud where each change takes a while to spread.
//
// Usage:
//
//	go run ./examples/newproject [-without] [-instant] [-lag DURATION]
//
// It needs no account.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

func main() {
	if err := run(context.Background(), new(gcptest.Server), os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "newproject:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cloud *gcptest.Server, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("newproject", flag.ContinueOnError)
	flags.SetOutput(out)
	without := flags.Bool("without", false, "leave gcpsettle out, to see the program fail")
	instant := flags.Bool("instant", false, "finish each operation at once, so that only the lag is left")
	lag := flags.Duration("lag", 20*time.Second, "how long each change takes to spread")
	switch err := flags.Parse(args); {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	}

	cloud.SetLag(gcptest.Match{}, *lag)
	if *instant {
		cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: gcptest.Immediately})
	}
	client := cloud.Client()
	if !*without {
		client.Transport = transport.New(client.Transport)
	}
	start := time.Now()
	return setUp(ctx, client, func(step string) {
		_, _ = fmt.Fprintf(out, "%3.0fs  %s\n", time.Since(start).Seconds(), step)
	})
}
