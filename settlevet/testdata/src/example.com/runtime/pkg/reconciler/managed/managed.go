// Package managed is a stub of a framework for controllers.
package managed

type Creation struct{}
