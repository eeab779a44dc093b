// Kops brings a cluster up and tears it down in the manner of kOps, on Google's
// generated Compute client and with no polling or retry code.
//
// Usage:
//
//	go run ./examples/kops [-trace] [-project ID [-zone ZONE]]
//
// By default it needs no account: it runs against a fake in memory, without the
// transport and then with it. With -project it uses Application Default
// Credentials and real Google Cloud, after asking.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/transport"
)

// operationLimit is how long kOps waits for an operation.
const operationLimit = 30 * time.Minute

// A program is one run, with its ties to the world outside.
type program struct {
	in        io.Reader
	out       io.Writer
	connect   func(context.Context, ...transport.Option) (*http.Client, error)
	interrupt func(context.Context) (context.Context, context.CancelFunc)

	tracer  trace.Tracer
	options []transport.Option
}

func main() {
	p := program{in: os.Stdin, out: os.Stdout, connect: transport.NewClient, interrupt: onInterrupt}
	if err := p.run(context.Background(), os.Args[1:]); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "kops:", err)
		os.Exit(1)
	}
}

var zoneName = regexp.MustCompile(`^[a-z]+-[a-z0-9]+-[a-z0-9]+$`)

func (p *program) run(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("kops", flag.ContinueOnError)
	flags.SetOutput(p.out)
	project := flags.String("project", "", "create and delete real resources in this Google Cloud `project`, after asking")
	zone := flags.String("zone", "us-central1-a", "the cluster's `zone`")
	traced := flags.Bool("trace", false, "print a waterfall, and export over OTLP/HTTP if OTEL_EXPORTER_OTLP_* is set")
	switch err := flags.Parse(args); {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	case !zoneName.MatchString(*zone):
		return fmt.Errorf("%q is not a zone, such as us-central1-a", *zone)
	}

	p.tracer, p.options = noop.Tracer{}, []transport.Option{transport.WaitLimit(operationLimit)}
	if *traced {
		t, startErr := startTracing(ctx)
		if startErr != nil {
			return startErr
		}
		p.tracer, p.options = t.traces.Tracer("kops"), append(p.options, t.option())
		defer func() {
			p.printf("%s", waterfall(t.recorder.Ended()))
			err = errors.Join(err, t.finish(ctx))
		}()
	}
	if *project != "" {
		return p.live(ctx, *project, *zone)
	}
	return p.compare(ctx, *zone)
}

func (p *program) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.out, format, args...) }

// inSpan runs a step under a span of its own.
func (p *program) inSpan(ctx context.Context, name string, step func(context.Context) error) error {
	ctx, span := p.tracer.Start(ctx, name)
	defer span.End()
	return step(ctx)
}

func newCluster(ctx context.Context, client *http.Client, project, zone, name string) (*cluster, error) {
	service, err := compute.NewService(ctx, option.WithHTTPClient(client))
	if err != nil {
		return nil, fmt.Errorf("building the Compute client: %w", err)
	}
	return &cluster{project: project, zone: zone, name: name, compute: service}, nil
}
