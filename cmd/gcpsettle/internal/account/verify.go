package account

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/ledger"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// These bound the reads at the end of a run. What is not read stays in the list.
const (
	maxReads    = 100
	readsAtOnce = 8
	readLimit   = 2 * time.Second // for all of them
)

// verify leaves out the resources that Google says are not there, as after most of Compute's failed creates.
func verify(ctx context.Context, candidates []ledger.Leftover, reader http.RoundTripper) (left []report.Leftover) {
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	gone, slots, started := make([]bool, len(candidates)), make(chan struct{}, readsAtOnce), 0
	var reads sync.WaitGroup
	for i := range candidates {
		if c := &candidates[i]; reader != nil && c.Get != nil && started < maxReads {
			started++
			slots <- struct{}{}
			reads.Go(func() {
				gone[i] = read(reader, c.Get.WithContext(ctx), &c.Leftover)
				<-slots
			})
		}
	}
	reads.Wait()
	for i, c := range candidates {
		if !gone[i] {
			left = append(left, c.Leftover)
		}
	}
	return left
}

var stateWord = regexp.MustCompile(`^[A-Z][A-Z_]{0,63}$`)

// read notes what a resource says of itself, and reports whether Google says that there is none.
func read(reader http.RoundTripper, get *http.Request, into *report.Leftover) (gone bool) {
	resp, err := reader.RoundTrip(get)
	if err != nil {
		return false
	}
	defer func() { _ = resp.Body.Close() }()
	body := apicall.Peek(resp)
	body.Fill(apicall.MaxError)
	document, _ := jsonscan.Scan(body.Bytes())
	into.Exists = resp.StatusCode == http.StatusOK
	if state := cmp.Or(document.Text("state"), document.Text("status")); into.Exists && stateWord.MatchString(state) {
		into.State = state
	}
	// For a path that no API serves, Google's 404 is a web page.
	return resp.StatusCode == http.StatusNotFound && document.Raw("error") != nil
}
