package opwatch_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// One process starts an operation and saves its token. Another waits for it.
func Example() {
	client := new(gcptest.Server).Client()
	watcher := opwatch.Watcher{Transport: client.Transport}

	const disks = "https://compute.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/disks"
	req, err := http.NewRequest(http.MethodPost, disks, strings.NewReader(`{"name":"data"}`))
	if err != nil {
		log.Fatal(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		log.Fatal(err)
	}
	op, started := watcher.Recognize(req, resp)
	_ = resp.Body.Close()
	fmt.Println(started, op.Status)

	op, err = watcher.Resume(context.Background(), op.Token())
	fmt.Println(op.Target, op.Status, err)
	// Output:
	// true RUNNING
	// projects/demo/zones/us-central1-a/disks/data DONE <nil>
}
