// Package bench measures gcpsettle beside its peers. It is a module of its own
// so that the library does not depend on them, and all of it is in test files.
//
// The quota scenarios run on virtual time against the fake, print Markdown
// tables, and fail if gcpsettle misses its targets:
//
//	go test -run '^TestQuota' -v .
package bench
