package export

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
)

// A destination says where one signal goes. The exporters read the rest of the environment themselves.
type destination struct {
	on, grpc bool
	// address is a gRPC endpoint that was given as HOST:PORT, which an exporter may fail to read.
	address string
}

// destinationOf reads the settings of "TRACES" or "METRICS". An error never repeats
// an endpoint, which may hold a password.
func destinationOf(signal string) (destination, error) {
	exporters := strings.Fields(strings.ReplaceAll(strings.ToLower(os.Getenv("OTEL_"+signal+"_EXPORTER")), ",", " "))
	endpointName, endpoint := setting(signal, "ENDPOINT")
	wanted := slices.Contains(exporters, "otlp") || len(exporters) == 0 && endpoint != ""
	if !wanted || strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true") {
		return destination{}, nil
	}
	protocolName, protocol := setting(signal, "PROTOCOL")
	protocol = strings.ToLower(protocol)
	if !slices.Contains([]string{"", "grpc", "http", "http/protobuf", "http/json"}, protocol) {
		return destination{}, fmt.Errorf("%s must be grpc or http/protobuf", protocolName)
	}
	to := destination{on: true, grpc: protocol == "grpc"}
	u, err := url.Parse(endpoint)
	switch {
	case endpoint == "":
	case err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https"):
	case to.grpc && err == nil && slices.Contains([]string{"unix", "unix-abstract", "dns"}, u.Scheme):
	case to.grpc && !strings.ContainsAny(endpoint, "/@ "):
		to.address = endpoint
	default: // an exporter would send to localhost instead
		return destination{}, fmt.Errorf("%s must be a URL such as http://127.0.0.1:4318", endpointName)
	}
	return to, nil
}

// setting returns the signal's own variable, or else the general one.
func setting(signal, suffix string) (name, value string) {
	for _, name = range []string{"OTEL_EXPORTER_OTLP_" + signal + "_" + suffix, "OTEL_EXPORTER_OTLP_" + suffix} {
		value = strings.TrimSpace(os.Getenv(name))
		if value != "" {
			break
		}
	}
	return name, value
}
