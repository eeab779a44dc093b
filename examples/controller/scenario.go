package main

import (
	"context"
	"sync"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

var inserts = gcptest.Match{Action: "instances.insert"}

// A scenario is a job for the controller, and the cloud that it meets.
type scenario struct {
	vms, stockouts, workers int
	quota                   gcptest.Quota // on writes
	cap                     int           // on inserts in flight
	duration                time.Duration // of an insert
	latency, pollEvery      time.Duration
}

func (s scenario) isStockout(i int) bool { return (i+1)*s.stockouts/s.vms > i*s.stockouts/s.vms }

func (s scenario) newCloud() *gcptest.Server {
	cloud := &gcptest.Server{Latency: s.latency}
	cloud.SetQuota(gcptest.Match{Class: gcptest.Write}, s.quota)
	cloud.LimitOperations(inserts, s.cap)
	cloud.Plan(inserts, gcptest.Outcome{Duration: s.duration})
	for i := range s.vms {
		if s.isStockout(i) {
			cloud.Plan(gcptest.Match{Resource: vmName(i)}, gcptest.Outcome{Duration: s.duration, Failure: &gcptest.Failure{Code: gcptest.Stockout}})
		}
	}
	return cloud
}

// A report says how a run went.
type report struct {
	took       time.Duration
	reconciles int
	longest    time.Duration // of them
	errors     int           // that they returned, other than at the restart
	lost       string        // the VM whose token the restart lost
}

// run reconciles every VM. Halfway, the process dies between sending an insert and
// saving its token, and another starts with a new client and a new queue.
func (s scenario) run(ctx context.Context, cloud *gcptest.Server, vms *store) (report, error) {
	var (
		mu    sync.Mutex
		rep   report
		start = time.Now()
	)
	first, kill := context.WithCancel(ctx)
	defer kill()
	started := 0
	vms.beforeSave = func(vm machine) {
		if vms.vms[vm.Name].Status.Phase == pending {
			if started++; started == s.vms/2 {
				rep.lost = vm.Name
				kill()
			}
		}
	}
	for _, process := range []context.Context{first, ctx} {
		r, err := newReconciler(process, cloud, vms, s.pollEvery)
		if err != nil {
			return rep, err
		}
		work(process, vms.names(), s.workers, func(ctx context.Context, name string) (result, error) {
			began := time.Now()
			res, err := r.reconcile(ctx, name)
			mu.Lock()
			defer mu.Unlock()
			rep.reconciles, rep.longest = rep.reconciles+1, max(rep.longest, time.Since(began))
			if err != nil && ctx.Err() == nil {
				rep.errors++
			}
			return res, err
		})
	}
	rep.took = time.Since(start)
	return rep, ctx.Err()
}
