// Package ratelimit decides when a request to Google Cloud may go.
//
// A [Limiter] keeps one bucket for each [Key], which is what Google counts:
// service, project, region, and read or write. A bucket holds nothing back
// until Google refuses one of its requests. Then it closes, callers queue in
// order of arrival, and one of them at a time probes for the quota's refill.
// From the refusals and the probes the bucket learns the quota's size, period
// and phase. In later windows it lets fewer requests fly at once as it nears
// that size, so that finding the end of the quota costs about one refusal.
// Only a refusal closes a bucket, so a raised limit is used at once.
//
// Most programs use this package through package transport, which has a
// limiter of its own. Make one to set fixed rates with [WithRate], to serve
// several transports, to read [Limiter.Buckets], or to share quotas between
// processes with package redisstore.
package ratelimit
