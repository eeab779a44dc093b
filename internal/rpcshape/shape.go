// Package rpcshape carries what an RPC's descriptor says of its answer from
// package transcode to the fake, which links no descriptors.
package rpcshape

import "context"

// Shape describes the answer to one RPC.
type Shape struct {
	// Operation reports whether it is a google.longrunning operation.
	Operation bool
	// Response and Metadata are the full names of that operation's messages, if
	// the descriptor gives them.
	Response, Metadata string
	// Items is the JSON name of the field that holds a list's resources.
	Items string
}

type key struct{}

// With returns a context that carries s.
func With(ctx context.Context, s *Shape) context.Context { return context.WithValue(ctx, key{}, s) }

// From returns the shape that ctx carries, or nil if the request is no RPC.
func From(ctx context.Context) *Shape {
	s, _ := ctx.Value(key{}).(*Shape)
	return s
}
