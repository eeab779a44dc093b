//go:build linux

package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spanpb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

const (
	parentTrace = "0af7651916cd43dd8448eb211c80319c"
	parentSpan  = "b7ad6b7169203331"
	traceparent = "TRACEPARENT=00-" + parentTrace + "-" + parentSpan + "-01"
)

// A collector takes OTLP over HTTP and gRPC on one port.
type collector struct {
	url string

	mu          sync.Mutex
	connections int
	spans       []*spanpb.Span
	text        string // of all that it was sent, and how
}

type traceService struct {
	tracepb.UnimplementedTraceServiceServer
	*collector
}

func (s traceService) Export(_ context.Context, r *tracepb.ExportTraceServiceRequest) (*tracepb.ExportTraceServiceResponse, error) {
	s.take("grpc", r)
	return new(tracepb.ExportTraceServiceResponse), nil
}

type metricService struct {
	metricspb.UnimplementedMetricsServiceServer
	*collector
}

func (s metricService) Export(_ context.Context, r *metricspb.ExportMetricsServiceRequest) (*metricspb.ExportMetricsServiceResponse, error) {
	s.take("grpc", r)
	return new(metricspb.ExportMetricsServiceResponse), nil
}

func (c *collector) take(protocol string, request proto.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text += fmt.Sprintln("over", protocol, request)
	traces, _ := request.(*tracepb.ExportTraceServiceRequest)
	for _, resource := range traces.GetResourceSpans() {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

func startCollector(t *testing.T) *collector {
	c, rpc := new(collector), grpc.NewServer()
	tracepb.RegisterTraceServiceServer(rpc, traceService{collector: c})
	metricspb.RegisterMetricsServiceServer(rpc, metricService{collector: c})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := map[string]proto.Message{"/v1/traces": new(tracepb.ExportTraceServiceRequest), "/v1/metrics": new(metricspb.ExportMetricsServiceRequest)}[r.URL.Path]
		if request == nil {
			rpc.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, request); err != nil {
			t.Error(err)
		}
		c.take("http/protobuf", request)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if state == http.StateNew {
			c.connections++
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func TestSpansAndMetricsAreExportedUnderTheRun(t *testing.T) {
	t.Parallel()
	for protocol, service := range map[string]string{"grpc": "", "http/protobuf": "nightly"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			w, c := newWorld(t), startCollector(t)
			w.planStockout()
			w.env = append(w.env, traceparent, "OTEL_EXPORTER_OTLP_ENDPOINT="+c.url, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_SERVICE_NAME="+service)
			got := w.expect(report.ExitFailed, w.wrapped("sh", "-c", `"$0" insert=data && echo "$TRACEPARENT"`, puppet, testToken))

			c.mu.Lock()
			defer c.mu.Unlock()
			at := slices.IndexFunc(c.spans, func(s *spanpb.Span) bool { return s.Name == "gcpsettle run sh" })
			if at < 0 {
				t.Fatalf("no span for the run in:\n%s\n%v", c.text, got)
			}
			run := c.spans[at]
			equal(t, "the run's parent", hex.EncodeToString(run.ParentSpanId), parentSpan)
			equal(t, "the run's status", run.Status.GetMessage(), "exit code 121")
			contains(t, got.stdout, fmt.Sprintf("00-%s-%x-01", parentTrace, run.SpanId))
			for _, span := range c.spans {
				equal(t, "the trace of "+span.Name, hex.EncodeToString(span.TraceId), parentTrace)
				equal(t, span.Name+" is under the run", slices.Equal(span.ParentSpanId, run.SpanId), span != run)
			}
			if service == "" {
				service = "gcpsettle"
			}
			contains(t, c.text, "over "+protocol, "compute disks.insert", "compute resume", "gcpsettle.operation.ended", "never saw it", `string_value:"`+service+`"`)
			equal(t, "the token is exported", strings.Contains(c.text, testToken), false)
		})
	}
}

func TestNothingIsDialledWhenExportIsOff(t *testing.T) {
	t.Parallel()
	for _, off := range []string{"OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none OTEL_METRICS_EXPORTER=none"} {
		w, c := newWorld(t), startCollector(t)
		w.env = slices.Concat(w.env, strings.Fields(off), []string{traceparent, "OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url})
		equal(t, off, w.expect(0, w.wrapped("printenv", "TRACEPARENT")), result{stdout: strings.TrimPrefix(traceparent, "TRACEPARENT=") + "\n"})
		c.mu.Lock()
		equal(t, "connections", c.connections, 0)
		c.mu.Unlock()
	}
}

func TestADeadCollectorCostsOneLine(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = silent.Close() })
	for name, address := range map[string]string{"closed": closedAddress(t), "silent": silent.Addr().String()} {
		for _, protocol := range []string{"grpc", "http/protobuf"} {
			t.Run(name+" "+protocol, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				w.env = append(w.env, "OTEL_EXPORTER_OTLP_ENDPOINT=http://u:"+testToken+"@"+address, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol,
					"OTEL_EXPORTER_OTLP_HEADERS=key="+testToken, "OTEL_EXPORTER_OTLP_TIMEOUT=600000")
				start := time.Now()
				got := w.expect(0, w.wrapped("true"))
				contains(t, got.stderr, "gcpsettle: OpenTelemetry export: ")
				equal(t, "lines", strings.Count(got.stderr, "\n"), 1)
				equal(t, "it ended before any limit of the SDK's", time.Since(start) < 20*time.Second, true)
			})
		}
	}
}
