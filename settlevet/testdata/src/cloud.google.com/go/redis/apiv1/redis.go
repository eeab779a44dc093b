// Package redis is a stub of a client whose operations have a Wait method.
package redis

import (
	"context"

	"google.golang.org/api/option"
)

type Client struct{}

func NewClient(context.Context, ...option.ClientOption) (*Client, error)     { return nil, nil }
func NewRESTClient(context.Context, ...option.ClientOption) (*Client, error) { return nil, nil }

func (*Client) Create(context.Context, string) (*CreateOperation, error) { return nil, nil }
func (*Client) CreateOperation(name string) *CreateOperation             { return nil }

type Instance struct{}
type CreateOperation struct{}

func (*CreateOperation) Name() string                                    { return "" }
func (*CreateOperation) Done() bool                                      { return false }
func (*CreateOperation) Poll(context.Context, ...any) (*Instance, error) { return nil, nil }
func (*CreateOperation) Wait(context.Context, ...any) (*Instance, error) { return nil, nil }
