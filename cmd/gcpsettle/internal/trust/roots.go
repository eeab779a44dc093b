package trust

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// systemFiles are where systems keep their bundle. Windows has no such file.
var systemFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/pki/tls/cacert.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/cert.pem",
}

func systemRoots() []byte {
	for _, file := range systemFiles {
		if data, err := os.ReadFile(file); err == nil {
			return data
		}
	}
	return nil
}

// mozillaRoots stands in for the copies that Python's certifi, httplib2 and gRPC carry.
func mozillaRoots() (data []byte) {
	for root := range bundle.Roots() {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
	}
	return data
}

// readAll joins files, and the files in directories. What cannot be read gave
// the child no trust either.
func readAll(paths ...string) (data []byte) {
	for _, path := range paths {
		files := []string{path}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			files = append(files, filepath.Join(path, entry.Name()))
		}
		for _, file := range files {
			content, _ := os.ReadFile(file)
			data = append(append(data, content...), '\n')
		}
	}
	return data
}

// certificates returns each certificate in data once. It leaves out any private
// key that shared a file or a directory with them.
func certificates(data []byte) (kept []byte) {
	seen := map[string]bool{}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "CERTIFICATE") && !seen[string(block.Bytes)] {
			seen[string(block.Bytes)] = true
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	return kept
}
