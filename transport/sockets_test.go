package transport_test

import (
	"compress/gzip"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

// These tests use real sockets, and so real time.

const disksPath = "/compute/v1/projects/p/zones/us-central1-a/disks"

func serveHTTP2(t *testing.T, listener net.Listener, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	if listener != nil {
		must(t, server.Listener.Close())
		server.Listener = listener
	}
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func wantOneDisk(t *testing.T, fake *gcptest.Server, got result) {
	t.Helper()
	wantStatus(t, got, http.StatusOK)
	wantText(t, got.body, `"DONE"`)
	if disk, _ := fake.Resource(diskName); disk.Status != "READY" || len(fake.Requests(gcptest.Match{Class: gcptest.Write})) != 1 {
		t.Errorf("the disk is %q after %d writes", disk.Status, len(fake.Requests(gcptest.Match{Class: gcptest.Write})))
	}
}

func TestTheServerGoesAwayInMidWait(t *testing.T) {
	for name, stop := range map[string]func(*http.Server){
		"with GOAWAY": func(s *http.Server) {
			ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
			defer cancel()
			_ = s.Shutdown(ctx) // the long poll outlasts it
			_ = s.Close()
		},
		"without a word": func(s *http.Server) { _ = s.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake, waiting := fakeWith(t, gcptest.Outcome{Duration: 2 * time.Second}), make(chan struct{}, 1)
			first := serveHTTP2(t, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.ProtoMajor == 2 && strings.HasSuffix(r.URL.Path, "/wait") {
					waiting <- struct{}{}
					<-r.Context().Done()
					return
				}
				fake.ServeHTTP(w, r)
			}))
			done := make(chan result, 1)
			go func() {
				done <- post(t.Context(), transport.New(first.Client().Transport), first.URL+disksPath, diskBody)
			}()

			<-waiting
			stop(first.Config)
			time.Sleep(1500 * time.Millisecond) // connections are refused meanwhile
			listener, err := net.Listen("tcp", first.Listener.Addr().String())
			must(t, err)
			serveHTTP2(t, listener, fake)
			wantOneDisk(t, fake, <-done)
		})
	}
}

func TestTheServerNeverAnswersAPoll(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("a poll is given 30 s")
	}
	fake := fakeWith(t, gcptest.Outcome{})
	var polls atomic.Int32
	server := serveHTTP2(t, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/operations/") && polls.Add(1) == 1 {
			<-r.Context().Done()
			return
		}
		fake.ServeHTTP(w, r)
	}))
	got := post(t.Context(), transport.New(server.Client().Transport), server.URL+"/v1/"+clusterName+"/nodePools", poolBody)
	wantStatus(t, got, http.StatusOK)
	if wantText(t, got.body, `"DONE"`); polls.Load() != 2 {
		t.Errorf("%d polls", polls.Load())
	}
}

func TestGzipBodies(t *testing.T) {
	for name, accept := range map[string]string{"unzipped by net/http": "", "asked for by the caller": "gzip"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := fakeWith(t, gcptest.Outcome{Duration: 200 * time.Millisecond})
			fake.Inject(gcptest.Match{Class: gcptest.Write}, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
			server := serveHTTP2(t, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				plain := httptest.NewRecorder()
				fake.ServeHTTP(plain, r)
				w.Header().Set("Content-Type", "application/json")
				w.Header().Set("Content-Encoding", "gzip")
				w.WriteHeader(plain.Code)
				zip := gzip.NewWriter(w)
				_, _ = io.Copy(zip, plain.Body)
				_ = zip.Close()
			}))
			req := request(t.Context(), http.MethodPost, server.URL+disksPath, diskBody)
			if accept != "" {
				req.Header.Set("Accept-Encoding", accept)
			}
			got := do(transport.New(server.Client().Transport, transport.WithoutThrottling()), req)
			wantStatus(t, got, http.StatusOK)
			if wantText(t, got.body, `"DONE"`); got.header.Get("Content-Encoding") != "" || len(fake.Operations(gcptest.Match{})) != 1 {
				t.Errorf("got the header %v", got.header)
			}
		})
	}
}
