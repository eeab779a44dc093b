//go:build linux

package bench

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

// TestProxyMemory sends a GiB each way through gcpsettle run, with curl as the
// child, and reads the proxy's peak resident memory.
func TestProxyMemory(t *testing.T) {
	if os.Getenv("GCPSETTLE_BENCH") != "1" {
		t.Skip("set GCPSETTLE_BENCH=1 to run it")
	}
	const size, limitMiB = 1 << 30, 100
	dir := t.TempDir()
	binary, object := filepath.Join(dir, "gcpsettle"), filepath.Join(dir, "object")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".")
	build.Dir = "../cmd/gcpsettle"
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if err := os.WriteFile(object, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(object, size); err != nil {
		t.Fatal(err)
	}

	// The fake keeps bodies in memory, so a plain server plays Cloud Storage.
	storage := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.ServeFile(w, r, object)
			return
		}
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprintf(w, "received %d\n", n)
	}))
	storage.EnableHTTP2 = true
	storage.StartTLS()
	defer storage.Close()
	roots := filepath.Join(dir, "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: storage.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}

	const upload = " 'https://storage.googleapis.com/upload/storage/v1/b/demo/o?uploadType=media&name=object'"
	const download = " -o /dev/null -w 'received %{size_download}\\n' 'https://storage.googleapis.com/storage/v1/b/demo/o/object?alt=media'"
	peak := regexp.MustCompile(`^received (\d+)\nVmHWM:\s*(\d+) kB`)
	fmt.Println("| 1 GiB through `gcpsettle run` | Peak memory of the proxy |\n|---|---|")
	for _, transfer := range []struct{ name, args string }{
		{"Upload, HTTP/1.1", "--http1.1 -X POST -T object" + upload},
		{"Upload of unstated length, HTTP/1.1", "--http1.1 -X POST -T - <object" + upload},
		{"Upload, HTTP/2", "--http2 -X POST -T object" + upload},
		{"Upload of unstated length, HTTP/2", "--http2 -X POST -T - <object" + upload},
		{"Download, HTTP/1.1", "--http1.1" + download},
		{"Download, HTTP/2", "--http2" + download},
	} {
		// The shell's parent is the proxy. Its rusage would count curl too.
		script := "curl -fsS " + transfer.args + " && grep VmHWM /proc/$PPID/status"
		run := exec.CommandContext(t.Context(), binary, "run", "--upstream", storage.URL, "--", "sh", "-c", script)
		run.Dir, run.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "SSL_CERT_FILE=" + roots}
		out, err := run.CombinedOutput()
		found := peak.FindStringSubmatch(string(out))
		if err != nil || found == nil || found[1] != strconv.Itoa(size) {
			t.Fatalf("%s: %v: %s", transfer.name, err, out)
		}
		kib, _ := strconv.Atoi(found[2])
		fmt.Printf("| %s | %d MiB |\n", transfer.name, (kib+1023)/1024)
		if kib >= limitMiB*1024 {
			t.Errorf("%s: the proxy used %d KiB, and the limit is %d MiB", transfer.name, kib, limitMiB)
		}
	}
}
