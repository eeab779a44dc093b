// Package doctest checks the manual: every Go snippet compiles, and every
// relative link leads to a file.
package doctest
