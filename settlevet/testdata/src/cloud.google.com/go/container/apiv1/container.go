// Package container is a stub of a client whose operations are protocol buffers.
package container

import "context"

type Client struct{}
type GetOperationRequest struct{ Name string }

func (*Client) CreateCluster(context.Context) (*Operation, error) { return nil, nil }
func (*Client) GetOperation(context.Context, *GetOperationRequest) (*Operation, error) {
	return nil, nil
}

type Operation struct {
	Name                  string
	Status, OperationType int32
	Error                 *Status
}

const Done = 3

func (o *Operation) GetName() string   { return o.Name }
func (o *Operation) GetStatus() int32  { return o.Status }
func (o *Operation) GetError() *Status { return o.Error }

type Status struct{ Code int32 }

func (s *Status) GetCode() int32 { return s.Code }
