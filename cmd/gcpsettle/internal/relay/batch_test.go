package relay_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

var inserts, newBuckets = gcptest.Match{Action: "disks.insert"}, gcptest.Match{Path: "/storage/v1/b"}

func insertDisks(n int) (requests []string) {
	for i := range n {
		requests = append(requests, fmt.Sprintf("POST %s/disks?alt=json\n"+`{"name":"disk-%d"}`, zone, i))
	}
	return requests
}

// newBucket is a change that takes no request ID.
const newBucket = "POST /storage/v1/b?project=demo\n" + `{"name":"state"}`

// A partAnswer is one part of a batch's answer.
type partAnswer struct {
	id     string
	status int
	body   string
}

// A batchAnswer is what the child gets for a batch.
type batchAnswer struct {
	status  int
	parts   []partAnswer
	silence time.Duration // the longest for which nothing came
}

func (a batchAnswer) statuses() (all []int) {
	for _, p := range a.parts {
		all = append(all, p.status)
	}
	return all
}

func (r *run) sendBatch(url, body string) (a batchAnswer) {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		r.Fatal(err)
	}
	req.Header = http.Header{"Content-Type": {"multipart/mixed; boundary=B"}, "Authorization": {"Bearer " + r.token}, "Accept-Encoding": {"gzip, br"}}
	last := time.Now()
	resp, err := r.relay.RoundTrip(req)
	if err != nil {
		return a
	}
	defer func() { _ = resp.Body.Close() }()
	var text []byte
	for buffer := make([]byte, 4096); err == nil; {
		a.silence, last = max(a.silence, time.Since(last)), time.Now()
		var n int
		n, err = resp.Body.Read(buffer)
		text = append(text, buffer[:n]...)
	}
	a.status = resp.StatusCode
	if _, params, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); params["boundary"] != "" {
		a.parts = r.readParts(multipart.NewReader(strings.NewReader(string(text)), params["boundary"]))
	}
	return a
}

func (r *run) readParts(parts *multipart.Reader) (all []partAnswer) {
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			r.Fatal(err)
		}
		inner, err := http.ReadResponse(bufio.NewReader(part), nil)
		if err != nil {
			r.Fatal(err)
		}
		body, err := io.ReadAll(inner.Body)
		if err := errors.Join(err, inner.Body.Close()); err != nil {
			r.Fatal(err)
		}
		all = append(all, partAnswer{part.Header.Get("Content-Id"), inner.StatusCode, string(body)})
	}
}

// watchBatches returns the bodies of the batches that reach Google. The first few get a failure of their own.
func (r *run) watchBatches(failures ...int) *[]string {
	var sent []string
	r.base = func(w http.ResponseWriter, req *http.Request) {
		if strings.HasPrefix(req.URL.Path, "/batch") {
			body, _ := io.ReadAll(req.Body)
			sent, req.Body = append(sent, string(body)), io.NopCloser(strings.NewReader(string(body)))
			if n := len(sent); n <= len(failures) && failures[n-1] != http.StatusOK {
				http.Error(w, `{"error":{"message":"Too many requests"}}`, failures[n-1])
				return
			}
		}
		r.cloud.ServeHTTP(w, req)
	}
	return &sent
}

func (r *run) expectStatuses(got batchAnswer, want ...int) {
	r.Helper()
	if !slices.Equal(got.statuses(), want) {
		r.Errorf("got %d with the statuses %v, want %v", got.status, got.statuses(), want)
	}
}

func (r *run) expectCalls(want report.Calls) {
	r.Helper()
	if got := r.relay.Calls(); got != want {
		r.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAHealthyBatchIsOneRequest(t *testing.T) {
	inRun(t, "and gains only request IDs", relay.Config{}, func(r *run) {
		sent, start := r.watchBatches(), time.Now()
		r.expectStatuses(r.sendBatch(batchURL, batch(insertDisks(1)[0], "GET "+zone+"/disks/none", "DELETE "+zone+"/disks/none"+ownID)), 200, 404, 404)
		if len(*sent) != 1 || time.Since(start) != 0 || strings.Count((*sent)[0], "requestId=") != 2 ||
			!strings.Contains((*sent)[0], "/disks?alt=json&requestId=") || !strings.Contains((*sent)[0], "/disks/none"+ownID+" HTTP/1.1\n") {
			r.Errorf("after %v Google has %q", time.Since(start), *sent)
		}
		r.expectCalls(report.Calls{Total: 3})
	})
	inRun(t, "whose answer may be gzipped", relay.Config{}, func(r *run) {
		r.zip = true
		r.expectStatuses(r.sendBatch(batchURL, batch(insertDisks(2)...)), 200, 200)
		r.zip = false
		r.expect("succeeded unseen, succeeded unseen")
	})
}

func TestOnlyTheRefusedPartsOfABatchAreResent(t *testing.T) {
	inRun(t, "under a quota", relay.Config{}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{}, gcptest.Quota{Limit: 5, Window: 10 * time.Second})
		got := r.sendBatch(batchURL, batch(insertDisks(40)...))
		for i, part := range got.parts {
			if part.id != fmt.Sprintf("<response-id+%d>", i) || part.status != 200 || !strings.Contains(part.body, fmt.Sprintf(`/disk-%d"`, i)) {
				r.Errorf("answer %d is %+v", i, part)
			}
		}
		if made := len(r.cloud.Operations(inserts)); len(got.parts) != 40 || made != 40 {
			r.Errorf("%d answers and %d disks, want 40", len(got.parts), made)
		}
		if got.silence > 15*time.Second {
			r.Errorf("nothing came for %v, and a client's socket may time out", got.silence)
		}
		// To resend all that are left in each of the eight windows, and no more often, would take 180.
		if n := len(r.cloud.Requests(inserts)); n >= 180 {
			r.Errorf("%d requests were not throttled", n)
		}
		r.expectCalls(report.Calls{Total: 40, Resent: 35})
	})
	inRun(t, "and after a server error only those that are safe to repeat", relay.Config{}, func(r *run) {
		r.cloud.Inject(gcptest.Match{}, gcptest.Fault{After: true, Times: 2})
		r.expectStatuses(r.sendBatch("https://www.googleapis.com/batch", batch(insertDisks(1)[0], newBucket)), 200, 503)
		r.expectRequests(newBuckets, 1)
		r.expect("succeeded unseen")
	})
	inRun(t, "for no longer than a change may wait", relay.Config{}, func(r *run) {
		r.cloud.Inject(gcptest.Match{Class: gcptest.Read}, gcptest.Fault{Kind: gcptest.RateLimit})
		start := time.Now()
		r.expectStatuses(r.sendBatch(batchURL, batch("GET "+zone+"/disks", insertDisks(1)[0])), 403, 200)
		if took := time.Since(start); took < 90*time.Second || took > 101*time.Second {
			r.Errorf("it took %v", took)
		}
		r.expectCalls(report.Calls{Total: 2, Resent: 1, Refused: 1, NeverSucceeded: 1})
	})
	inRun(t, "and none once the client has left", relay.Config{}, func(r *run) {
		r.cloud.SetQuota(gcptest.Match{Class: gcptest.Write}, gcptest.Quota{Limit: 2})
		r.try(r.leaveAfter(30*time.Second), "POST", batchURL, batch(insertDisks(5)...))
		time.Sleep(5 * time.Minute)
		r.expect("succeeded unseen, succeeded unseen")
	})
}

func TestABatchThatOnlyWaitsIsKeptAlive(t *testing.T) {
	inRun(t, "while Google refuses it whole", relay.Config{}, func(r *run) {
		start := time.Now()
		r.base = func(w http.ResponseWriter, req *http.Request) {
			if time.Since(start) < 80*time.Second {
				http.Error(w, `{"error":{"message":"Too many requests"}}`, http.StatusTooManyRequests)
				return
			}
			r.cloud.ServeHTTP(w, req)
		}
		got := r.sendBatch(batchURL, batch("GET "+zone+"/disks", "GET "+zone+"/instances"))
		r.expectStatuses(got, 200, 200)
		if got.silence > 20*time.Second {
			r.Errorf("nothing came for %v", got.silence)
		}
	})
	inRun(t, "but one that is slow keeps Google's status", relay.Config{}, func(r *run) {
		r.base = func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Minute)
			w.WriteHeader(http.StatusUnauthorized)
		}
		if got := r.sendBatch(batchURL, batch("GET "+zone+"/disks")); got.status != http.StatusUnauthorized {
			r.Errorf("got %+v", got)
		}
	})
}

func TestTheRepeatOfAnAbandonedBatch(t *testing.T) {
	body := batch(insertDisks(2)...)
	for name, tt := range map[string]struct {
		between func(*run)
		first   int // the status of the part that had succeeded
		creates int
	}{
		"is applied once":            {func(*run) {}, 200, 2},
		"is new from another caller": {func(r *run) { r.token = "other" }, 409, 2},
		"is new much later":          {func(*run) { time.Sleep(3 * time.Minute) }, 409, 2},
		"is new after a delete": {func(r *run) {
			r.call("DELETE", zone+"/disks/disk-0", "")
			time.Sleep(5 * time.Second)
		}, 200, 3},
	} {
		inRun(t, name, relay.Config{}, func(r *run) {
			lift := r.cloud.Inject(gcptest.Match{Resource: "disk-1"}, gcptest.Fault{Kind: gcptest.RateLimit})
			r.try(r.leaveAfter(30*time.Second), "POST", batchURL, body)
			lift()
			tt.between(r)
			r.expectStatuses(r.sendBatch(batchURL, body), tt.first, 200)
			if got := len(r.cloud.Operations(inserts)); got != tt.creates {
				r.Errorf("%d creates were applied, want %d", got, tt.creates)
			}
		})
	}
}

func TestABatchThatFailsAsAWhole(t *testing.T) {
	mixed := batch(insertDisks(1)[0], newBucket)
	for name, tt := range map[string]struct {
		body          string
		failures      []int
		status, tries int
		partStatuses  []int
		refusesOne    bool
	}{
		"is resent after a refusal":                          {body: mixed, failures: []int{429}, status: 200, partStatuses: []int{200, 200}},
		"is resent after a 503 if every part can be":         {body: batch(insertDisks(2)...), failures: []int{503}, status: 200, partStatuses: []int{200, 200}},
		"gets its 503 if one part cannot be":                 {body: mixed, failures: []int{503}, status: 503, tries: 1},
		"gets its 401, on which a client renews its token":   {body: mixed, failures: []int{401}, status: 401, tries: 1},
		"keeps the answers of parts that had come before it": {body: mixed, failures: []int{200, 503}, status: 200, tries: 2, partStatuses: []int{200, 503}, refusesOne: true},
	} {
		inRun(t, name, relay.Config{}, func(r *run) {
			if tt.refusesOne {
				r.cloud.Inject(newBuckets, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
			}
			sent := r.watchBatches(tt.failures...)
			got := r.sendBatch("https://www.googleapis.com/batch", tt.body)
			r.expectStatuses(got, tt.partStatuses...)
			if got.status != tt.status || tt.tries > 0 && len(*sent) != tt.tries {
				r.Errorf("got %d after %d tries", got.status, len(*sent))
			}
		})
	}
	inRun(t, "may have left what its parts create", relay.Config{}, func(r *run) {
		r.watchBatches(503)
		r.sendBatch("https://www.googleapis.com/batch", mixed)
		if left := r.relay.Ledger().LeftBehind(false); len(left) == 0 || !strings.HasSuffix(left[0].Target, "/disk-0") {
			r.Errorf("got %+v", left)
		}
	})
	inRun(t, "by a broken connection that comes after some answers", relay.Config{}, func(r *run) {
		r.cloud.Inject(newBuckets, gcptest.Fault{Kind: gcptest.Reset, After: true})
		r.cloud.Inject(newBuckets, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
		r.expectStatuses(r.sendBatch("https://www.googleapis.com/batch", mixed), 200, 424)
		r.expectRequests(newBuckets, 2)
		r.expect("succeeded unseen, unfinished unseen")
	})
}

func TestAnswersFindTheirParts(t *testing.T) {
	part := func(header, text string) string { return "--B\r\n" + header + "\r\n" + text + "\r\n" }
	get := func(id, name string) string { return part(id, "GET "+zone+"/disks/"+name) }
	answer := func(id, name string) string { return part(id, "HTTP/1.1 200 OK\r\n\r\n"+name) }
	const one, two, toOne, toTwo = "Content-ID: 1\r\n", "Content-ID: <a + 2>\r\n", "Content-ID: response-1\r\n", "Content-ID: <response-a + 2>\r\n"
	for name, tt := range map[string]struct {
		asked, answered string
		ids             [2]string
	}{
		"in any order":      {get(one, "a") + get(two, "b"), answer(toTwo, "b") + answer(toOne, "a"), [2]string{"response-1", "<response-a + 2>"}},
		"with no IDs":       {get("", "a") + get("", "b"), answer("", "a") + answer("", "b"), [2]string{}},
		"with the same IDs": {get(one, "a") + get(one, "b"), answer(toOne, "a") + answer(toOne, "b"), [2]string{"response-1", "response-1"}},
	} {
		inRun(t, name, relay.Config{}, func(r *run) {
			r.base = func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "multipart/mixed; boundary=B")
				_, _ = io.WriteString(w, tt.answered+"--B--")
			}
			got := r.sendBatch(batchURL, tt.asked+"--B--").parts
			if want := []partAnswer{{tt.ids[0], 200, "a"}, {tt.ids[1], 200, "b"}}; !slices.Equal(got, want) {
				r.Errorf("got %+v, want %+v", got, want)
			}
			r.expectCalls(report.Calls{Total: 2})
		})
	}
}

func TestABatchThatIsNotTakenApartPassesUnchanged(t *testing.T) {
	huge := strings.Repeat("x", 9<<20)
	small := batch("GET " + zone + "/disks")
	for name, tt := range map[string]struct{ request, answer string }{
		"a large request":        {batch("POST " + zone + "/disks\n" + huge), "--B--"},
		"too many parts":         {batch(slices.Repeat([]string{"GET " + zone}, 1001)...), "--B--"},
		"a part that is no call": {batch("what"), "--B--"},
		"a large answer":         {small, "--B\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" + huge + "\r\n--B--"},
	} {
		inRun(t, name, relay.Config{}, func(r *run) {
			r.base = func(w http.ResponseWriter, req *http.Request) {
				if got, _ := io.ReadAll(req.Body); string(got) != tt.request && tt.request != small {
					r.Error("the request has changed")
				}
				w.Header().Set("Content-Type", "multipart/mixed; boundary=B")
				_, _ = io.WriteString(w, tt.answer)
			}
			if r.call("POST", batchURL, tt.request) != tt.answer {
				r.Error("the answer has changed")
			}
			r.expectCalls(report.Calls{Total: 1, Oversized: 1})
		})
	}
}

func TestHoldWaitsForEachPart(t *testing.T) {
	inRun(t, "and gives each its outcome", relay.Config{Hold: true}, func(r *run) {
		r.cloud.Plan(gcptest.Match{Resource: "disk-1"}, failure)
		got := r.sendBatch(batchURL, batch(insertDisks(2)...))
		if len(got.parts) != 2 || !strings.Contains(got.parts[0].body, `"DONE"`) || got.parts[1].status < 400 {
			r.Errorf("got %+v", got)
		}
		r.expect("succeeded seen, failed seen")
	})
}
