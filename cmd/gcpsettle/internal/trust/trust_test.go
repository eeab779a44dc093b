package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/authority"
)

func newCA(t *testing.T) []byte {
	t.Helper()
	ca, err := authority.New()
	if err != nil {
		t.Fatal(err)
	}
	return ca.PEM()
}

// writeBundles returns the bundles for an environment, and each variable's file.
func writeBundles(t *testing.T, ca []byte, env map[string]string) (*Bundles, map[string][]byte) {
	t.Helper()
	b, err := Write("", ca, func(name string) string { return env[name] })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Remove)
	files := map[string][]byte{}
	for _, assignment := range b.Env {
		name, path, _ := strings.Cut(assignment, "=")
		if files[name], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
		if !bytes.Contains(files[name], ca) {
			t.Errorf("%s lacks the run's CA", name)
		}
	}
	return b, files
}

func TestDefaultRootsAreKept(t *testing.T) {
	ca := newCA(t)
	_, files := writeBundles(t, ca, nil)
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", gcloudVariable} {
		if n := bytes.Count(files[name], []byte("BEGIN")); n < 50 || !bytes.HasPrefix(files[name], certificates(systemRoots())) {
			t.Errorf("%s has %d certificates, and not the system's", name, n)
		}
	}
	if !bytes.Equal(files["NODE_EXTRA_CA_CERTS"], ca) || files["NIX_SSL_CERT_FILE"] != nil {
		t.Error("Node should get the run's CA alone, and Nix's variable should stay unset")
	}
}

func TestTheUsersOwnRootsAreKept(t *testing.T) {
	own, dir := newCA(t), t.TempDir()
	file := filepath.Join(dir, "own.pem")
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("secret")})
	config := filepath.Join(t.TempDir(), "configurations")
	if err := os.Mkdir(config, 0o700); err != nil {
		t.Fatal(err)
	}
	for path, content := range map[string]string{
		file:                                 string(key) + strings.TrimSpace(string(own)),
		filepath.Join(config, "config_work"): "[auth]\ncustom_ca_certs_file = no\n[core]\r\ncustom_ca_certs_file = " + file + "\r\n",
		filepath.Join(config, "../active_config"): "work",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, tt := range []struct{ name, value, keptIn string }{
		{"SSL_CERT_FILE", file, "SSL_CERT_FILE CURL_CA_BUNDLE"},
		{"SSL_CERT_DIR", dir, "CURL_CA_BUNDLE"},
		{"CURL_CA_BUNDLE", file, "CURL_CA_BUNDLE REQUESTS_CA_BUNDLE " + gcloudVariable},
		{"REQUESTS_CA_BUNDLE", dir, "REQUESTS_CA_BUNDLE " + gcloudVariable},
		{"NODE_EXTRA_CA_CERTS", file, "NODE_EXTRA_CA_CERTS"},
		{"NIX_SSL_CERT_FILE", file, "NIX_SSL_CERT_FILE"},
		{"CLOUDSDK_CONFIG", filepath.Dir(config), gcloudVariable},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b, files := writeBundles(t, newCA(t), map[string]string{tt.name: tt.value})
			for name, content := range files {
				if want := strings.Contains(" "+tt.keptIn+" ", " "+name+" "); bytes.Contains(content, own) != want {
					t.Errorf("%s holds the user's CA: want %v", name, want)
				}
				if bytes.Contains(content, key) {
					t.Errorf("%s holds the user's key", name)
				}
			}
			if content, set := files[tt.name]; set && bytes.Count(content, []byte("BEGIN")) != 2 {
				t.Errorf("%s trusts more than it did", tt.name)
			}
			block, _ := pem.Decode(own)
			cert, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				t.Fatal(err)
			}
			// The system's pool reads SSL_CERT_DIR from the real environment.
			if _, err := cert.Verify(x509.VerifyOptions{Roots: b.Roots}); err != nil && tt.name != "SSL_CERT_DIR" {
				t.Errorf("the proxy does not trust the user's CA: %v", err)
			}
		})
	}
}
