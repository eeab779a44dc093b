package authority_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
)

func TestItVouchesOnlyForGoogleAPIs(t *testing.T) {
	ca, err := authority.New()
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(ca.PEM()), "KEY-----") {
		t.Error("the PEM holds a key")
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.PEM())
	for host, trusted := range map[string]bool{
		"compute.googleapis.com":           true,
		"my_bucket.storage.googleapis.com": true,
		"example.com":                      false,
		"notgoogleapis.com":                false,
		"googleapis.com.example.com":       false,
	} {
		issued, err := ca.Issue(host)
		if err != nil {
			t.Fatal(err)
		}
		leaf, err := x509.ParseCertificate(issued.Certificate[0])
		if err != nil {
			t.Fatal(err)
		}
		if _, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots}); (err == nil) != trusted {
			t.Errorf("%s: trusted should be %v, and verifying gave %v", host, trusted, err)
		}
	}
}

func TestAHostsCertificateIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, err := authority.New()
		if err != nil {
			t.Fatal(err)
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca.PEM())
		for week := range 110 {
			issued, err := ca.Issue("compute.googleapis.com")
			if err != nil {
				t.Fatal(err)
			}
			leaf, err := x509.ParseCertificate(issued.Certificate[0])
			if err != nil {
				t.Fatal(err)
			}
			if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots}); err != nil || time.Until(leaf.NotAfter) > 31*24*time.Hour {
				t.Fatalf("in week %d it lasts until %v: %v", week, leaf.NotAfter, err)
			}
			time.Sleep(7 * 24 * time.Hour)
		}
	})
}
