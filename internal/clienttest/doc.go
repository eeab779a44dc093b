// Package clienttest tests the library and its fake under the cloud.google.com/go
// clients, over REST and gRPC. It is a module of its own so that users do not
// depend on them.
package clienttest
