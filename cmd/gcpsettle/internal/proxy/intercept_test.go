package proxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/proxy"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

const objects = "https://storage.googleapis.com/storage/v1/b/demo/o"

func TestRequestsAndAnswersPassUnchanged(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		const target = "/storage/v1/b/demo/o/a%2Fb%20c//..?x=1;y=%zz&$alt=json"
		r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			w.Header()["Content-Type"] = nil
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(http.StatusTeapot)
			_, _ = fmt.Fprintln(w, req.Host, req.RequestURI, req.Header, string(body))
		}, nil)
		req := r.request(http.MethodPut, "https://Storage.googleapis.com"+target, strings.NewReader("data"))
		req.Header = http.Header{"Authorization": {"Bearer t"}, "User-Agent": {"child"}, "X-Forwarded-For": {"192.0.2.1"}}
		got := send(r.transport(http2), req)
		want := "Storage.googleapis.com " + target + " map[Authorization:[Bearer t] Content-Length:[4] User-Agent:[child] X-Forwarded-For:[192.0.2.1]] data\n"
		if got.status != http.StatusTeapot || got.body != want || (got.proto == 2) != http2 ||
			got.header.Get("Content-Encoding") != "gzip" || got.header["Content-Type"] != nil {
			t.Errorf("got %+v", got)
		}
	})
}

func TestBodiesStream(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		uploading, downloading := make(chan struct{}), make(chan struct{})
		r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
			close(uploading)
			n, _ := io.Copy(io.Discard, req.Body)
			_, _ = fmt.Fprintln(w, n)
			_ = http.NewResponseController(w).Flush()
			<-downloading
		}, nil)
		defer close(downloading)
		body, more := io.Pipe()
		go func() {
			_, _ = more.Write(make([]byte, 9<<20))
			<-uploading // the upload ends only after it has begun to arrive
			_ = more.Close()
		}()
		resp, err := r.transport(http2).RoundTrip(r.request(http.MethodPut, objects, body))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = resp.Body.Close() }()
		if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != fmt.Sprintln(9<<20) {
			t.Errorf("got %q, %v", line, err)
		}
	})
}

func TestASmallUploadStreamsWhileItsAnswerDoes(t *testing.T) {
	for _, length := range []int64{-1, 8} {
		t.Run(fmt.Sprint("length ", length), func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, http2 bool) {
				r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
					_ = http.NewResponseController(w).EnableFullDuplex()
					for lines := bufio.NewScanner(req.Body); lines.Scan(); {
						_, _ = fmt.Fprintln(w, lines.Text())
						_ = http.NewResponseController(w).Flush()
					}
				}, nil)
				body, more := io.Pipe()
				defer time.AfterFunc(30*time.Second, func() { _ = more.CloseWithError(errors.New("it did not stream")) }).Stop()
				go func() { _, _ = io.WriteString(more, "one\n") }()
				req := r.request(http.MethodPut, "https://storage.googleapis.com/demo/object", body)
				req.ContentLength = length
				resp, err := r.transport(http2).RoundTrip(req)
				if err != nil {
					t.Fatal(err)
				}
				defer func() { _ = resp.Body.Close() }()
				echo := bufio.NewReader(resp.Body)
				first, _ := echo.ReadString('\n')
				_, _ = io.WriteString(more, "two\n")
				_ = more.Close()
				if rest, err := io.ReadAll(echo); first+string(rest) != "one\ntwo\n" || err != nil {
					t.Errorf("got %q, %q, %v", first, rest, err)
				}
			})
		})
	}
}

func TestARefusedBodyIsSentAgainWhole(t *testing.T) {
	for name, length := range map[string]int64{"stated": 3 << 20, "unstated": -1} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, http2 bool) {
				t.Parallel()
				sent := strings.Repeat("0123456789ab", 1<<18)
				var attempts atomic.Int32
				r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
					if body, err := io.ReadAll(req.Body); string(body) != sent {
						t.Errorf("got %d bytes, %v", len(body), err)
					}
					if attempts.Add(1) == 1 {
						w.WriteHeader(http.StatusTooManyRequests)
					}
				}, nil)
				req := r.request(http.MethodPost, objects, io.NopCloser(strings.NewReader(sent)))
				if req.ContentLength = length; length < 0 {
					req.URL.Path = "/batch/storage/v1"
					req.Header.Set("Content-Type", "multipart/mixed; boundary=B")
				}
				if got := send(r.transport(http2), req); got.status != http.StatusOK || attempts.Load() != 2 {
					t.Errorf("after %d attempts: %+v", attempts.Load(), got)
				}
			})
		})
	}
}

func TestAStreamThatStartsAnOperationIsKept(t *testing.T) {
	var attempts atomic.Int32
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		if attempts.Add(1) == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = io.WriteString(w, "{}")
	}, nil)
	body := io.NopCloser(strings.NewReader(strings.Repeat(" ", 2<<20))) // more than the library keeps
	req := r.request(http.MethodPost, "https://compute.googleapis.com/compute/v1/projects/demo/global/networks", body)
	if got := send(r.transport(true), req); got.status != http.StatusOK || attempts.Load() != 2 {
		t.Errorf("after %d attempts: %+v", attempts.Load(), got)
	}
}

func TestNoHeaderIsMadeUp(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
			_, _ = io.WriteString(w, "<html>")
		}, nil)
		if got := send(r.transport(http2), r.request(http.MethodGet, objects, nil)); fmt.Sprint(got.header) != "map[Content-Length:[6]]" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAnObjectsMetadataKeepsItsLowerCase(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) { w.Header()["x-goog-meta-owner"] = []string{"Ann"} }, nil)
	conn, _ := r.open("CONNECT storage.googleapis.com:443", r.password())
	client := tls.Client(conn, &tls.Config{RootCAs: r.roots, ServerName: "storage.googleapis.com"})
	_, _ = io.WriteString(client, "GET /demo/object HTTP/1.1\r\nHost: storage.googleapis.com\r\nConnection: close\r\n\r\n")
	if raw, err := io.ReadAll(client); !strings.Contains(string(raw), "\r\nx-goog-meta-owner: Ann\r\n") {
		t.Errorf("got %q, %v", raw, err)
	}
}

func TestARefusalByTheUsersProxyIsExplained(t *testing.T) {
	own := httptest.NewServer(http.NotFoundHandler())
	defer own.Close()
	r := startRig(t, proxy.NewNetwork(lookUp(map[string]string{"HTTPS_PROXY": own.URL}), nil, nil))
	send(r.transport(true), r.request(http.MethodGet, objects, nil))
	if text := r.warning(); !strings.Contains(text, "the proxy "+own.Listener.Addr().String()+": it answered 404") {
		t.Errorf("the warning is %q", text)
	}
}

func TestNothingIsSentForAClientThatHasGone(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		const disks = "https://compute.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/disks"
		var received atomic.Int32
		r := newRig(t, func(http.ResponseWriter, *http.Request) { received.Add(1) }, nil, ratelimit.WithRate(ratelimit.Key{}, 1.0/90, 1))
		queued := func() bool { return r.limiter.Buckets()[0].Queued > 0 }
		if got := send(r.transport(http2), r.request(http.MethodPost, disks, nil)); got.err != nil {
			t.Fatal(got.err)
		}
		ctx, leave := context.WithCancel(t.Context())
		go send(r.transport(http2), r.request(http.MethodPost, disks, strings.NewReader(strings.Repeat(" ", 2<<20))).WithContext(ctx))
		r.await("the call to queue", queued)
		leave()
		r.await("the call to be dropped", func() bool { return !queued() })
		if n := received.Load(); n != 1 {
			t.Errorf("Google got %d requests", n)
		}
	})
}

func TestABrokenConnectionIsNotTurnedIntoAStatus(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		var received atomic.Int32
		r := newRig(t, func(http.ResponseWriter, *http.Request) {
			received.Add(1)
			panic(http.ErrAbortHandler)
		}, nil)
		const clusters = "https://container.googleapis.com/v1/projects/demo/locations/us-central1/clusters?key=secret-key"
		if got := send(r.transport(http2), r.request(http.MethodPost, clusters, strings.NewReader("{}"))); got.err == nil || received.Load() != 1 {
			t.Errorf("after %d requests: %+v", received.Load(), got)
		}
		if text := r.warning(); !strings.Contains(text, "container.googleapis.com") || strings.Contains(text, "secret") {
			t.Errorf("the warning is %q", text)
		}
	})
}

func TestACutDownloadIsCutForTheClient(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "half")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}, nil)
		if got := send(r.transport(http2), r.request(http.MethodGet, objects, nil)); got.err == nil {
			t.Errorf("got %+v", got)
		}
	})
}

func TestGRPCStreamsBothWaysAndKeepsItsTrailers(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		for lines := bufio.NewScanner(req.Body); lines.Scan(); {
			_, _ = fmt.Fprintln(w, req.Proto, req.Header.Get("Te"), lines.Text())
			_ = http.NewResponseController(w).Flush()
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "9")
	}, nil)
	body, messages := io.Pipe()
	req := r.request(http.MethodPost, "https://pubsub.googleapis.com/google.pubsub.v1.Subscriber/StreamingPull", body)
	req.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	go func() { _, _ = io.WriteString(messages, "one\n") }()
	resp, err := r.transport(true).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	replies := bufio.NewReader(resp.Body)
	first, _ := replies.ReadString('\n')
	_, _ = io.WriteString(messages, "two\n")
	_ = messages.Close()
	rest, err := io.ReadAll(replies)
	if got := first + string(rest); err != nil || got != "HTTP/2.0 trailers one\nHTTP/2.0 trailers two\n" || resp.Trailer.Get("Grpc-Status") != "9" {
		t.Errorf("got %q, %v, %v", got, resp.Trailer, err)
	}
}

func TestAnUpgradedConnectionIsPassedOn(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello")
	}, nil)
	req := r.request(http.MethodGet, "https://aiplatform.googleapis.com/ws", nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	if got := send(r.transport(false), req); got.status != http.StatusSwitchingProtocols || got.body != "hello" {
		t.Errorf("got %+v", got)
	}
}

func TestARefusedCertificateIsExplained(t *testing.T) {
	r := newRig(t, http.NotFound, nil)
	r.roots = x509.NewCertPool()
	if got := send(r.transport(true), r.request(http.MethodGet, objects, nil)); got.err == nil {
		t.Errorf("got %+v", got)
	}
	if text := r.warning(); !strings.Contains(text, "ignores the CA variables") {
		t.Errorf("the warning is %q", text)
	}
}

func TestCloseDropsCallsThatHang(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		arrived := make(chan struct{})
		r := newRig(t, func(_ http.ResponseWriter, req *http.Request) {
			close(arrived)
			<-req.Context().Done()
		}, nil)
		go func() {
			<-arrived
			r.proxy.Close()
		}()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if got := send(r.transport(http2), r.request(http.MethodGet, objects, nil).WithContext(ctx)); got.err == nil || ctx.Err() != nil {
			t.Errorf("got %+v", got)
		}
	})
}

func TestEnv(t *testing.T) {
	r := newRig(t, http.NotFound, nil)
	for _, tt := range []struct {
		name, value string
		want        []string
	}{
		{"NO_PROXY", "localhost,10.0.0.0/8,notgoogleapis.com", nil},
		{"NO_PROXY", "a.example, *.googleapis.com,.com", []string{"NO_PROXY=a.example"}},
		{"no_proxy", "googleapis.com,Compute.GoogleAPIs.com:443", []string{"no_proxy="}},
		{"no_proxy", "*", []string{"no_proxy=", "HTTP_PROXY=", "http_proxy=", "ALL_PROXY=", "all_proxy="}},
	} {
		want := append([]string{"HTTPS_PROXY=" + r.proxy.URL().String(), "https_proxy=" + r.proxy.URL().String()}, tt.want...)
		if got := r.proxy.Env(lookUp(map[string]string{tt.name: tt.value})); !slices.Equal(got, want) {
			t.Errorf("%s=%s: got %q, want %q", tt.name, tt.value, got, want)
		}
	}
}
