// Package rpcshape gives the fake what an RPC's descriptor says of its answer.
package rpcshape

import (
	"context"

	"github.com/gcpsettle/gcpsettle/internal/rpcshape"
)

// Shape describes the answer to one RPC.
type Shape = rpcshape.Shape

// From returns the shape that ctx carries, or nil if the request is no RPC.
func From(ctx context.Context) *Shape { return rpcshape.From(ctx) }
