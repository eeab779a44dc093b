// Controller creates VMs as a Kubernetes controller would, on four workers that
// never wait, in a fake cloud with a rate quota, a cap and stockouts.
//
// Usage:
//
//	go run ./examples/controller
//
// It needs no account.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// demo is sped up, to end in seconds.
var demo = scenario{
	vms: 200, stockouts: 8, workers: 4, quota: gcptest.Quota{Limit: 40, Window: time.Second}, cap: 25,
	duration: 500 * time.Millisecond, latency: 2 * time.Millisecond, pollEvery: 50 * time.Millisecond,
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "controller:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	cloud, vms := demo.newCloud(), newStore(demo.vms)
	rep, err := demo.run(ctx, cloud, vms)
	if err != nil {
		return err
	}
	made, reasons := 0, map[string]int{}
	for _, name := range vms.names() {
		if s := vms.get(name).Status; s.Phase == ready {
			made++
		} else {
			reasons[s.Reason]++
		}
	}
	_, err = fmt.Fprintf(out, "%d VMs are ready and %d met a stockout, after %v and a restart.\n"+
		"Google ran %d inserts, of %d that were sent. The longest reconcile took %v.\n",
		made, reasons[gcptest.Stockout], rep.took.Round(100*time.Millisecond),
		len(cloud.Operations(inserts)), len(cloud.Requests(inserts)), rep.longest.Round(time.Millisecond))
	return err
}
