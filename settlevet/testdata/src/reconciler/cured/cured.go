package cured

import (
	"context"

	"cloud"
	"github.com/gcpsettle/gcpsettle/transport"
)

func setUp(ctx context.Context) { transport.NewClient(ctx, transport.NonBlocking()) }

func Reconcile() { cloud.Insert("a") }
