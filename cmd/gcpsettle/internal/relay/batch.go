package relay

import (
	"bytes"
	"io"
	"net/http"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/batch"
)

// roundTripBatch makes each part of a batch as a call of its own.
func (r *Relay) roundTripBatch(req *http.Request) (*http.Response, error) {
	b, err := batch.Parse(req, r.config.Base)
	if err != nil {
		resp, err := r.roundTripREST(req)
		if err == nil && resp.StatusCode/100 == 2 {
			r.oversized.Add(1)
		}
		return resp, err
	}
	// No part's answer leaves before the last has come, so the shortest limit holds for all.
	exchanges, delay := make(map[*batch.Part]*exchange, len(b.Parts)), foreverDelay
	for _, part := range b.Parts {
		x := r.begin(part.Request, part)
		x.held = x.held && !x.about.Masked() // a part goes as it was written, and a mask could hide a failure
		exchanges[part], delay = x, min(delay, x.delay)
	}
	resp, err := b.Run(func(part *batch.Part) func() batch.Answer {
		x := exchanges[part]
		x.delay = delay
		x.send()
		if x.err == nil {
			body, _ := io.ReadAll(x.resp.Body) // it is in memory
			_ = x.resp.Body.Close()
			x.resp.Body = io.NopCloser(bytes.NewReader(body))
			if status := b.WholeStatus(); status >= http.StatusInternalServerError {
				x.resp.StatusCode = status // the library is done with it, and the ledger needs the truth
			}
		}
		return func() batch.Answer {
			r.undelivered.note(x)
			resp, err := x.record() //nolint:bodyclose // It is in the answer.
			return batch.Answer{Response: resp, Err: err}
		}
	})
	if b.WholeStatus()/100 == 2 {
		r.oversized.Add(1)
	}
	return resp, err
}
