package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

func TestMain(m *testing.M) {
	// A developer's own collector must not get the tests' spans.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

// overFake returns a program for which -project means the fake.
func overFake(cloud *gcptest.Server, input string, out io.Writer) *program {
	return &program{
		in: strings.NewReader(input), out: out, interrupt: context.WithCancel,
		connect: func(_ context.Context, opts ...transport.Option) (*http.Client, error) {
			return &http.Client{Transport: transport.New(cloud, opts...)}, nil
		},
	}
}

func instantFake() *gcptest.Server {
	cloud := new(gcptest.Server)
	cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: gcptest.Immediately})
	return cloud
}

func Example() {
	cloud := instantFake()
	c, err := newCluster(context.Background(), &http.Client{Transport: transport.New(cloud)}, "demo", "us-central1-a", "k8s")
	if err != nil {
		log.Fatal(err)
	}
	p := program{out: os.Stdout}
	for _, command := range []func(context.Context) error{c.up, c.down} {
		if err := command(context.Background()); err != nil {
			log.Fatal(err)
		}
		p.printf("The cloud %s.\n", inspect(cloud, c))
	}
	// Output:
	// The cloud has 7 of the 7 resources.
	// The cloud has 0 of the 7 resources.
}

// runDefault runs against the program's own fakes, on virtual time.
func runDefault(t *testing.T, args ...string) (output string, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		start := time.Now()
		if err := (&program{out: &out}).run(t.Context(), args); err != nil {
			t.Fatal(err)
		}
		output, took = out.String(), time.Since(start)
	})
	for line := range strings.SplitSeq(output, "\n") {
		if len(line) > 80 {
			t.Errorf("a line has %d columns: %s", len(line), line)
		}
	}
	return output, took
}

func wantInOrder(t *testing.T, output string, patterns ...string) {
	t.Helper()
	rest := output
	for _, pattern := range patterns {
		at := regexp.MustCompile(pattern).FindStringIndex(rest)
		if at == nil {
			t.Fatalf("no %q, or not in its place, in:\n%s", pattern, output)
		}
		rest = rest[at[1]:]
	}
}

func TestDefaultRunShowsTheDifferenceOnOneScreen(t *testing.T) {
	output, took := runDefault(t)
	if lines := strings.Count(output, "\n"); lines > 24 || took > 20*time.Second {
		t.Errorf("%d lines in %v", lines, took)
	}
	wantInOrder(t, output,
		`1\. Bring up`, `without +says +error .*resourceNotReady\s+cloud +has 1 of`, `with +says +ok.*\s+cloud +has 7 of`,
		`2\. Replace`, `without +says +ok.*\s+cloud +has 6 .*etcd-main is missing`, `with +says +error .*424\s+ZONE_RESOURCE_POOL_EXHAUSTED`,
		`3\. Tear down`, `without +says +error listing groups: 403.*\s+cloud +has 7 of`, `with +says +ok.*\s+cloud +has 0 of.*refusals: [1-9]`)
}

func TestReadmeShowsTheRealOutput(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	// Times and the count of probes vary from run to run.
	varying := regexp.MustCompile(`after [\d.]+s|refusals: \d+|\r`)
	if output, _ := runDefault(t); !strings.Contains(varying.ReplaceAllString(string(readme), ""), varying.ReplaceAllString(output, "")) {
		t.Errorf("the README lacks:\n%s", output)
	}
}

func TestTracePrintsAWaterfall(t *testing.T) {
	output, _ := runDefault(t, "-trace")
	wantInOrder(t, output,
		`\nup +\|={22}\| +2\.8s\n  compute networks.insert +\|=== +\| +0\.4s succeeded\n  compute subnetworks.insert +\|   === `,
		`instanceGroupManagers.insert \| +=+\|`,
		`\nrepair `, `disks.insert .* 1\.0s failed\n    error: ZONE_RESOURCE_POOL_EXHAUSTED`,
		`\ndown `, `compute GET .* answered\n    resend: rate`, `queued for quota +\|\.+`, `networks.delete`)
}

func TestTraceExportsOverOTLP(t *testing.T) {
	for name, c := range map[string]struct {
		variable, path  string
		status          int
		traces, metrics bool
	}{
		"both signals":           {"OTEL_EXPORTER_OTLP_ENDPOINT", "", http.StatusOK, true, true},
		"traces alone":           {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/v1/traces", http.StatusOK, true, false},
		"another signal":         {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "/v1/logs", http.StatusOK, false, false},
		"a receiver that denies": {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/v1/traces", http.StatusForbidden, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			var mu sync.Mutex
			received := map[string]string{}
			receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				body, _ := io.ReadAll(req.Body)
				mu.Lock()
				defer mu.Unlock()
				received[req.URL.Path] += string(body)
				w.WriteHeader(c.status)
			}))
			defer receiver.Close()
			t.Setenv(c.variable, receiver.URL+c.path)

			err := overFake(instantFake(), "y\n", io.Discard).run(t.Context(), []string{"-trace", "-project", "demo"})
			if (err != nil) != (c.status != http.StatusOK) {
				t.Errorf("the receiver answered %d, and the run returned %v", c.status, err)
			}
			mu.Lock()
			defer mu.Unlock()
			traces := strings.Contains(received["/v1/traces"], "compute networks.delete")
			metrics := strings.Contains(received["/v1/metrics"], "gcpsettle.operation.duration")
			if traces != c.traces || metrics != c.metrics {
				t.Errorf("traces came: %v; metrics came: %v", traces, metrics)
			}
		})
	}
}

func TestBadUseIsExplained(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	for args, want := range map[string]string{
		"-zone mars": "not a zone", "my-project": "unexpected argument", "-nonsense": "not defined", "-trace": "http/protobuf",
	} {
		if err := (&program{out: io.Discard}).run(t.Context(), strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
