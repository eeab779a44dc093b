package bench

import (
	"testing"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// BenchmarkQuotaUnrefused is what the limiter adds to a request until Google refuses one.
func BenchmarkQuotaUnrefused(b *testing.B) {
	l := ratelimit.New()
	r := ratelimit.Request{Key: ratelimit.Key{Service: "compute", Project: "my-project", Region: "us-central1", Class: ratelimit.Read}}
	b.ReportAllocs()
	for b.Loop() {
		ticket, ok := l.Try(r)
		if !ok {
			b.Fatal("the request was held")
		}
		ticket.Accepted()
	}
}
