package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// StartTLS is like [Start] for a server that speaks only TLS. It also returns a
// client's configuration that trusts the server.
func StartTLS(tb testing.TB) (*Server, *tls.Config) {
	tb.Helper()
	cert, key, err := selfSign()
	if err != nil {
		tb.Fatalf("making a certificate: %v", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return start(tb, serverReady, func(dir, port string) []string {
		return []string{
			"--port", "0", "--tls-port", port, "--tls-auth-clients", "no",
			"--tls-cert-file", writeFile(tb, dir, "cert.pem", cert), "--tls-key-file", writeFile(tb, dir, "key.pem", key),
		}
	}), &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

// selfSign returns a certificate for loopback and its key, in PEM.
func selfSign() (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "redistest"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	if cert, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), nil
}
