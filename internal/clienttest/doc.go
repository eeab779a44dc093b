// Package clienttest tests the transport under the cloud.google.com/go REST
// clients. It is a module of its own so that users do not depend on them.
package clienttest
