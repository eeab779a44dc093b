// The versions at which kOps 1.32.1 has the modules that are also in gcpsettle's
// module graph. When gcpsettle gains a module that kOps has, add it here.
module example.com/cluster

go 1.25.0

require (
	cloud.google.com/go/auth v0.9.5
	cloud.google.com/go/auth/oauth2adapt v0.2.4
	cloud.google.com/go/compute/metadata v0.7.0
	github.com/cespare/xxhash/v2 v2.3.0
	github.com/cpuguy83/go-md2man/v2 v2.0.4
	github.com/creack/pty v1.1.18
	github.com/davecgh/go-spew v1.1.2-0.20180830191138-d8f796af33cc
	github.com/felixge/httpsnoop v1.0.4
	github.com/go-logr/logr v1.4.2
	github.com/go-logr/stdr v1.2.2
	github.com/golang/groupcache v0.0.0-20210331224755-41bb18bfe9da
	github.com/golang/protobuf v1.5.4
	github.com/google/go-cmp v0.7.0
	github.com/google/s2a-go v0.1.8
	github.com/google/uuid v1.6.0
	github.com/googleapis/enterprise-certificate-proxy v0.3.4
	github.com/googleapis/gax-go/v2 v2.13.0
	github.com/grpc-ecosystem/grpc-gateway/v2 v2.20.0
	github.com/inconshreveable/mousetrap v1.1.0
	github.com/pmezard/go-difflib v1.0.1-0.20181226105442-5d4384ee4fb2
	github.com/prometheus/client_model v0.6.1
	github.com/redis/go-redis/v9 v9.7.3 // for a security fix; kOps has v9.7.0 in its go.sum, and does not build it
	github.com/russross/blackfriday/v2 v2.1.0
	github.com/spf13/cobra v1.8.1
	github.com/spf13/pflag v1.0.5
	github.com/stretchr/testify v1.10.0
	go.opencensus.io v0.24.0
	go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp v0.55.0
	go.opentelemetry.io/otel v1.30.0
	go.opentelemetry.io/otel/exporters/otlp/otlptrace v1.30.0
	go.opentelemetry.io/otel/metric v1.30.0
	go.opentelemetry.io/otel/sdk v1.30.0
	go.opentelemetry.io/otel/trace v1.30.0
	go.opentelemetry.io/proto/otlp v1.3.1
	golang.org/x/crypto v0.39.0
	golang.org/x/exp v0.0.0-20240909161429-701f63a606c0
	golang.org/x/mod v0.25.0
	golang.org/x/net v0.40.0
	golang.org/x/oauth2 v0.24.1-0.20250104024449-49a531d12a9a
	golang.org/x/sync v0.15.0
	golang.org/x/sys v0.33.0
	golang.org/x/term v0.32.0
	golang.org/x/text v0.26.0
	golang.org/x/time v0.7.0
	golang.org/x/tools v0.33.0
	google.golang.org/api v0.199.0
	google.golang.org/genproto/googleapis/api v0.0.0-20240827150818-7e3bb234dfed
	google.golang.org/genproto/googleapis/rpc v0.0.0-20240903143218-8af14fe29dc1
	google.golang.org/grpc v1.67.0
	google.golang.org/protobuf v1.35.2
	gopkg.in/yaml.v3 v3.0.1
)
