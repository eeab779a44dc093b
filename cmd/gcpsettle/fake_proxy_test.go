//go:build linux

package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"
)

// fake starts gcpsettle fake on a free port, and returns its URL.
func (w *world) fake(flags ...string) *url.URL {
	w.t.Helper()
	cmd := w.command(append([]string{gcpsettle, "fake", "--port", "0"}, flags...)...)
	stdout := must(cmd.StdoutPipe())(w.t)
	if err := cmd.Start(); err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = cmd.Wait() })
	line := must(bufio.NewReader(stdout).ReadString('\n'))(w.t)
	return must(url.Parse(strings.TrimSpace(line)))(w.t)
}

// fakeRoots trusts the fake that was started with --ca-file ca.pem.
func (w *world) fakeRoots() *x509.CertPool {
	w.t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(w.dir, "ca.pem")))(w.t))
	return roots
}

func TestTheFakeIsAProxyForAToolWithNoEndpointSetting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	address := w.fake("--ca-file", "ca.pem")

	// A second fake on the same port must leave the first one's file alone.
	w.expect(exitTrouble, w.command(gcpsettle, "fake", "--port", address.Port(), "--ca-file", "ca.pem"))
	roots := w.fakeRoots()

	for _, h2 := range []bool{false, true} {
		client := &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyURL(address), TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: h2,
		}}
		proxied, err := storage.NewService(t.Context(), option.WithHTTPClient(client))
		check(err)
		direct, err := storage.NewService(t.Context(), option.WithoutAuthentication(), option.WithEndpoint(address.String()+"/storage/v1/"))
		check(err)
		name := fmt.Sprint("http2-", h2)
		_, err = proxied.Buckets.Insert("demo", &storage.Bucket{Name: name}).Do()
		check(err)
		for _, svc := range []*storage.Service{proxied, direct} {
			_, err = svc.Buckets.Get(name).Do()
			check(err)
		}

		// An address is refused only once its hello has named none of Google's hosts.
		other := strings.Replace(w.deadEnd, "http:", "https:", 1)
		for link, want := range map[string]string{strings.Replace(other, "127.0.0.1", "localhost", 1): "Forbidden", other: "remote error: tls"} {
			resp, err := client.Get(link)
			if err == nil {
				_ = resp.Body.Close()
			}
			contains(t, fmt.Sprint(err), want)
		}
	}
}

func TestTheFakeDoesNotStartWithoutItsCAFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for file, want := range map[string]string{"": "--ca-file is empty", "absent/ca.pem": "cannot write the CA certificate"} {
		got := w.expect(exitTrouble, w.command(gcpsettle, "fake", "--port", "0", "--ca-file", file))
		contains(t, got.stderr, want)
		equal(t, "stdout", got.stdout, "")
	}
}
