// Package trust makes a child process trust one more certificate authority,
// through the variables that its TLS libraries read, without taking away any
// that it trusted before.
package trust

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const gcloudVariable = "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"

// A fallback is what a tool trusts when its variable is not set.
type fallback int

const (
	nothing  fallback = iota // the variable adds to the tool's own roots
	system                   // the system's bundle
	vendored                 // a copy of Mozilla's roots, or the system's bundle in a distribution's build
	skipped                  // the tool goes on to SSL_CERT_FILE, so the variable stays unset
)

var variables = []struct {
	name     string
	fallback fallback
	// hides lists the variables that the tool reads only while this one is unset.
	hides []string
}{
	{"SSL_CERT_FILE", system, nil}, // Go, OpenSSL
	{"NIX_SSL_CERT_FILE", skipped, nil},
	{"CURL_CA_BUNDLE", system, []string{"SSL_CERT_FILE", "SSL_CERT_DIR"}},
	{"REQUESTS_CA_BUNDLE", vendored, []string{"CURL_CA_BUNDLE"}},
	{"HTTPLIB2_CA_CERTS", vendored, nil},
	{"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", vendored, nil},
	{gcloudVariable, vendored, []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "HTTPLIB2_CA_CERTS"}},
	{"NODE_EXTRA_CA_CERTS", nothing, nil},
}

// Bundles are the certificate files of one run.
type Bundles struct {
	// Env holds the variables that name the files, as NAME=VALUE.
	Env []string
	// Roots is what the child trusted before. Google's certificate is now checked
	// on the child's behalf, and a corporate proxy's CA may be in only one variable.
	Roots *x509.CertPool

	dir string
}

// Write puts a bundle for each variable in a new directory: what the variable gave trust
// to before, and then ca. If dir is empty, that is a temporary one.
func Write(dir string, ca []byte, getenv func(string) string) (*Bundles, error) {
	dir, err := makeDir(dir)
	if err != nil {
		return nil, fmt.Errorf("making a directory for the CA certificate: %w", err)
	}
	b := &Bundles{dir: dir}
	systemPEM, mozillaPEM := systemRoots(), mozillaRoots()
	if len(systemPEM) == 0 {
		systemPEM = mozillaPEM
	}
	b.Roots, err = x509.SystemCertPool()
	if err != nil || b.Roots.Equal(x509.NewCertPool()) {
		b.Roots = x509.NewCertPool()
		b.Roots.AppendCertsFromPEM(systemPEM)
	}

	added := map[string]bool{}
	for _, v := range variables {
		path := getenv(v.name)
		if v.name == gcloudVariable {
			path = cmp.Or(path, gcloudProperty(getenv, "core", "custom_ca_certs_file"))
		}
		var parts [][]byte
		switch {
		case path != "":
			parts = append(parts, readAll(path))
			if !added[path] {
				added[path] = true
				b.Roots.AppendCertsFromPEM(parts[0])
			}
		case v.fallback == skipped:
			continue
		case v.fallback != nothing:
			parts = append(parts, systemPEM)
			if v.fallback == vendored {
				parts = append(parts, mozillaPEM)
			}
			for _, name := range v.hides {
				parts = append(parts, readAll(filepath.SplitList(getenv(name))...))
			}
		}
		file := bundleIn(dir, v.name)
		if err := os.WriteFile(file, certificates(bytes.Join(slices.Concat(parts, [][]byte{ca}), []byte("\n"))), 0o600); err != nil {
			b.Remove()
			return nil, fmt.Errorf("writing the CA certificate: %w", err)
		}
		b.Env = append(b.Env, v.name+"="+file)
	}
	return b, nil
}

func bundleIn(dir, variable string) string {
	return filepath.Join(dir, strings.ToLower(variable)+".pem")
}

// makeDir uses no directory that exists, since another user could own it. It first removes what a killed process has left.
func makeDir(dir string) (_ string, err error) {
	if dir == "" {
		dir, err = os.MkdirTemp("", "gcpsettle-")
	} else {
		for _, v := range variables {
			_ = os.Remove(bundleIn(dir, v.name))
		}
		_ = syscall.Rmdir(dir)
		err = os.Mkdir(dir, 0o700)
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(dir) // a client may change directory
}

// Remove deletes the files.
func (b *Bundles) Remove() { _ = os.RemoveAll(b.dir) }
