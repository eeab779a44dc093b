// Package speed measures what the transport costs in time, memory and polls,
// beside its peers. The measurements are tests that print Markdown tables. Those
// that depend on the machine run only when GCPSETTLE_BENCH is 1.
package speed
