package refusal

import "strings"

// A Request is what bears on the meaning of an answer to it.
type Request struct {
	Verb, Path string
	Read       bool // it changes nothing
	Starts     bool // it starts an operation
	UserCode   bool // it goes to a server that the user wrote
	// Conditional reports whether it holds an etag, a fingerprint, a precondition or a transaction.
	Conditional func() bool
}

func (r Request) readsJob() bool {
	return r.Read && strings.Contains(r.Path, "/bigquery/") && strings.Contains(r.Path, "/queries/")
}

// RanCode reports whether an error is from work that has run: the user's own code,
// a BigQuery job, or a script's later statement. A resend would repeat that work, or
// only read its failure again.
func (r Request) RanCode(e Error) bool {
	return r.UserCode || r.readsJob() || inScript.MatchString(e.Message)
}

// Weigh corrects a verdict that the same answer to another request would deserve.
func (v *Verdict) Weigh(r Request) {
	switch {
	case v.Conflict:
		v.Kind = v.weighConflict(r)
	case v.Kind == Busy && r.Read:
		v.Kind = Final // that the resource is not ready is the answer to a read
	case v.ofJob && (r.Read || strings.HasSuffix(r.Path, "/jobs")), v.Kind == ResourceRate && r.readsJob():
		v.Kind = Final // that BigQuery job has failed for good, and its ID is spent
	case v.timedOut && r.UserCode:
		v.Kind = ServerError // Cloud Functions answers 408 when a function runs too long
	}
}
