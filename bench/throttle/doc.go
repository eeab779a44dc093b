// Package throttle tests that throttling never hurts: it holds only what Google
// would refuse, and finishes whatever is moving. The tests use the public API,
// against the fake and on virtual time, and each logs what it measured:
//
//	go test -v ./throttle
//
// TestRandomWorlds compares the limiter with plain backoff under quotas drawn at
// random. It tries a few seeds, or as many as you ask for:
//
//	go test ./throttle -run TestRandomWorlds -timeout 1h -seeds 300 -seed 1
package throttle
