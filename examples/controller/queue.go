package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A result is controller-runtime's reconcile.Result.
type result struct{ RequeueAfter time.Duration }

type reconcileFunc func(ctx context.Context, name string) (result, error)

// work reconciles each name on a few workers, as controller-runtime does: again
// after its RequeueAfter, or after a pause that doubles with each error in a row. It
// returns when no name is left to do, or when ctx ends.
func work(ctx context.Context, names []string, workers int, reconcile reconcileFunc) {
	type item struct {
		name   string
		errors int
	}
	queue := make(chan item, len(names)) // a name is never in it twice
	for _, name := range names {
		queue <- item{name: name}
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var finished atomic.Int64
	step := func(next item) {
		switch res, err := reconcile(ctx, next.name); {
		case err != nil:
			time.AfterFunc(5*time.Millisecond<<min(next.errors, 17), func() { queue <- item{next.name, next.errors + 1} })
		case res.RequeueAfter > 0:
			time.AfterFunc(res.RequeueAfter, func() { queue <- item{name: next.name} })
		case finished.Add(1) == int64(len(names)):
			stop()
		}
	}
	var running sync.WaitGroup
	for range min(workers, len(names)) {
		running.Go(func() {
			for ctx.Err() == nil {
				select {
				case next := <-queue:
					step(next)
				case <-ctx.Done():
				}
			}
		})
	}
	running.Wait()
}
