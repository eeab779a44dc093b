package ratelimit_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/gcpsettle/gcpsettle/ratelimit"
)

// A bucket closes when Google refuses one of its requests.
func Example() {
	limiter := ratelimit.New()
	key := ratelimit.Key{Service: "compute", Project: "my-project", Region: "us-central1", Class: ratelimit.Read}

	ticket, err := limiter.Acquire(context.Background(), ratelimit.Request{Key: key})
	if err != nil {
		log.Fatal(err)
	}
	// Send the request here, and report what became of it.
	ticket.Refused(ratelimit.Refusal{Quota: "Read requests", Shared: true, Limit: 1500, Window: time.Minute})

	for _, s := range limiter.Buckets() {
		fmt.Printf("%v: closed=%v, %d per %v\n", s.Key, s.Closed, s.Size, s.Window)
	}
	// Output: compute/my-project/us-central1/read: closed=true, 1500 per 1m0s
}

func ExampleWithRate() {
	// Each project and region gets one Compute write a minute, in bursts of two.
	limiter := ratelimit.New(ratelimit.WithRate(ratelimit.Key{Service: "compute", Class: ratelimit.Write}, 1.0/60, 2))

	key := ratelimit.Key{Service: "compute", Project: "my-project", Region: "global", Class: ratelimit.Write}
	for range 3 {
		ticket, ok := limiter.Try(ratelimit.Request{Key: key})
		fmt.Println(ok)
		ticket.Accepted()
	}
	// Output:
	// true
	// true
	// false
}
