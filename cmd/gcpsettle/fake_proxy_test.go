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

func TestTheFakeIsAProxyForAToolWithNoEndpointSetting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	fake := w.command(gcpsettle, "fake", "--port", "0", "--ca-file", "ca.pem")
	stdout, err := fake.StdoutPipe()
	check(err)
	check(fake.Start())
	t.Cleanup(func() { _ = fake.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(err)
	address, err := url.Parse(strings.TrimSpace(line))
	check(err)

	// A second fake on the same port must leave the first one's file alone.
	w.expect(exitTrouble, w.command(gcpsettle, "fake", "--port", address.Port(), "--ca-file", "ca.pem"))
	pem, err := os.ReadFile(filepath.Join(w.dir, "ca.pem"))
	check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)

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

		resp, err := client.Get("https://" + strings.TrimPrefix(w.deadEnd, "http://"))
		if err == nil {
			_ = resp.Body.Close()
		}
		contains(t, fmt.Sprint(err), "Forbidden")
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
