//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/internal/redistest"
	"github.com/gcpsettle/gcpsettle/internal/testsize"
)

func TestOnlyAStoreThatRefusesIsAnError(t *testing.T) {
	t.Parallel()
	guarded := redistest.Start(t, "--requirepass", testToken).Addr
	secure, _ := redistest.StartTLS(t)
	for name, tt := range map[string]struct {
		url, want string
		code      int
	}{
		"one that works":           {" redis://:" + testToken + "@" + guarded + "\n", "", 0},
		"an empty variable":        {"", "", 0},
		"one that is down":         {"redis://u:" + testToken + "@" + closedAddress(t), "quotas are shared once it is back", 0},
		"a wrong password":         {"redis://:wrong@" + guarded, "fix GCPSETTLE_REDIS", exitTrouble},
		"no password":              {"redis://" + guarded, "is unusable", exitTrouble},
		"a database that it lacks": {"redis://:" + testToken + "@" + guarded + "/99", "is unusable", exitTrouble},
		"a certificate":            {"rediss://" + secure.Addr, "certificate", exitTrouble},
		"no URL":                   {testToken, "GCPSETTLE_REDIS takes a URL", exitTrouble},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.env = append(w.env, "GCPSETTLE_REDIS="+tt.url)
			contains(t, w.expect(tt.code, w.wrapped(puppet, "list")).stderr, tt.want)
		})
	}
}

// listUntil makes one call after another through a server.
func (s *server) listUntil(done <-chan struct{}) {
	t, roots := s.w.t, x509.NewCertPool()
	pem, _ := os.ReadFile(s.file + ".certs/node_extra_ca_certs.pem")
	roots.AppendCertsFromPEM(pem)
	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(s.proxy), TLSClientConfig: &tls.Config{RootCAs: roots}}}
	defer client.CloseIdleConnections()
	for {
		select {
		case <-done:
			return
		default:
		}
		resp, err := client.Get(disksURL)
		if err != nil {
			t.Error(err)
			return
		}
		_ = resp.Body.Close()
		equal(t, "a call's status", resp.StatusCode, http.StatusOK)
	}
}

func TestServersKeepOneRateThroughAStoreThatComesAndGoes(t *testing.T) {
	const rate, span = 10, 3 * time.Second
	w, store := newWorld(t), redistest.Start(t)
	w.env = append(w.env, "GCPSETTLE_REDIS=valkey://"+store.Addr)
	store.Kill()
	var servers []*server
	for i := range testsize.Pick(4, 20) {
		servers = append(servers, w.startServer(fmt.Sprint(i, ".env"), "--rate", fmt.Sprint(rate, "/s")))
		contains(t, servers[i].stderr.String(), "is unreachable")
	}
	done := make(chan struct{})
	var clients sync.WaitGroup
	for _, s := range servers {
		clients.Go(func() { s.listUntil(done) })
	}
	measure := func() float64 {
		before, start := len(w.cloud.Requests(gcptest.Match{})), time.Now()
		time.Sleep(span)
		return float64(len(w.cloud.Requests(gcptest.Match{}))-before) / time.Since(start).Seconds()
	}
	for range 2 {
		t.Logf("with the store down: %.1f calls a second", measure())
		store.Restart()
		// Each server tries the store again at its own time.
		var rates []string
		for got := 0.0; got < rate*0.7 || got > rate*1.2; {
			if len(rates) == 20 {
				t.Errorf("the servers never came to one rate of %d: %v", rate, rates)
				break
			}
			got = measure()
			rates = append(rates, fmt.Sprintf("%.1f", got))
		}
		t.Logf("after it is back, in steps of %v: %s", span, strings.Join(rates, ", "))
		store.Kill()
	}
	close(done)
	clients.Wait()
	for _, s := range servers {
		equal(t, "a server's exit code", s.stop(), 0)
	}
}
