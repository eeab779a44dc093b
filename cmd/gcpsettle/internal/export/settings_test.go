package export

import (
	"os"
	"strings"
	"testing"
)

func TestWhereSpansGo(t *testing.T) {
	const endpoint, grpc = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 ", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc "
	for env, tt := range map[string]struct {
		want    destination
		mistake string
	}{
		"":                                       {},
		grpc + "OTEL_SERVICE_NAME=a":             {},
		endpoint:                                 {want: destination{on: true}},
		endpoint + grpc:                          {want: destination{on: true, grpc: true}},
		endpoint + "OTEL_SDK_DISABLED=TRUE":      {},
		endpoint + "OTEL_SDK_DISABLED=false":     {want: destination{on: true}},
		endpoint + "OTEL_TRACES_EXPORTER=none":   {},
		endpoint + "OTEL_TRACES_EXPORTER=zipkin": {},
		endpoint + "OTEL_METRICS_EXPORTER=none":  {want: destination{on: true}},
		"OTEL_TRACES_EXPORTER=console,otlp":      {want: destination{on: true}},

		"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=http://127.0.0.1:1":             {},
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1":              {want: destination{on: true}},
		endpoint + grpc + "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf": {want: destination{on: true}},
		grpc + "OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:1":                     {want: destination{on: true, grpc: true, address: "127.0.0.1:1"}},
		"OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:1":                            {mistake: "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as http://127.0.0.1:4318"},
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=thrift":                      {mistake: "OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf"},
	} {
		t.Run(env, func(t *testing.T) {
			for _, pair := range os.Environ() {
				if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
					t.Setenv(name, "")
				}
			}
			for pair := range strings.FieldsSeq(env) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			got, err := destinationOf("TRACES")
			if got != tt.want || (err == nil) != (tt.mistake == "") || err != nil && err.Error() != tt.mistake {
				t.Errorf("got %+v and %v", got, err)
			}
		})
	}
}
