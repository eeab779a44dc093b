// Package storage is a stub of a client that is written by hand over a generated one.
package storage

import (
	"context"

	"google.golang.org/api/option"
	"google.golang.org/api/widgets/v9"
)

type Client struct{ raw *widgets.Service }

func NewClient(context.Context, ...option.ClientOption) (*Client, error)     { return nil, nil }
func NewGRPCClient(context.Context, ...option.ClientOption) (*Client, error) { return nil, nil }
