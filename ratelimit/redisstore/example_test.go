package redisstore_test

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/ratelimit/redisstore"
)

// Every process that makes its limiter like this keeps, together with the
// others, to 20 Compute writes a second in each project and region.
func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer func() { _ = client.Close() }()

	limiter := ratelimit.New(
		redisstore.Share(client),
		ratelimit.WithRate(ratelimit.Key{Service: "compute", Class: ratelimit.Write}, 20, 5),
	)
	// Give the limiter to transport.WithLimiter. Nothing connects before the first call.
	fmt.Println(limiter.Err())
	// Output: <nil>
}
