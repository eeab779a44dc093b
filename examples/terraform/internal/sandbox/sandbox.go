// Package sandbox runs real OpenTofu with the example provider, offline and apart
// from the user's own settings and credentials.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// AccessToken is the made-up token that the provider is given.
const AccessToken = "sandbox-access-token"

// ErrNoTofu says that OpenTofu is not installed, and how to get it.
var ErrNoTofu = errors.New("OpenTofu (tofu) is in neither $GCPSETTLE_TOOLS/bin nor $PATH; " +
	"install it, for example with `brew install opentofu` or `conda install -c conda-forge opentofu`")

// FindTofu returns the path of OpenTofu, or ErrNoTofu.
func FindTofu() (string, error) {
	names := []string{"tofu"}
	if tools := os.Getenv("GCPSETTLE_TOOLS"); tools != "" {
		names = []string{filepath.Join(tools, "bin", "tofu"), "tofu"}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", ErrNoTofu
}

// BuildProvider compiles the provider into dir, with any further flags for go
// build. The working directory must be inside the provider's module.
func BuildProvider(ctx context.Context, dir string, flags ...string) error {
	binary := filepath.Join(dir, "terraform-provider-gke")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	args := append([]string{"build", "-o", binary}, flags...)
	cmd := exec.CommandContext(ctx, "go", append(args, "github.com/gcpsettle/gcpsettle/examples/terraform")...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the provider: %w\n%s", err, out)
	}
	return nil
}

// A Sandbox is a directory in which OpenTofu runs.
type Sandbox struct {
	// Tofu is the path of OpenTofu.
	Tofu string
	// Plugins is the directory that was given to BuildProvider.
	Plugins string
	// Dir holds the configuration and the state, and serves as the home directory.
	Dir string
	// Endpoint is the URL of the fake.
	Endpoint string
}

// Write makes config the directory's configuration. No tofu init is needed.
func (s Sandbox) Write(config string) error {
	// With no "direct" block, OpenTofu asks no registry.
	cli := fmt.Sprintf(`provider_installation {
  dev_overrides {
    "example.com/gcpsettle/gke" = %q
  }
}
`, s.Plugins)
	return errors.Join(
		os.WriteFile(filepath.Join(s.Dir, "tofurc"), []byte(cli), 0o600),
		os.WriteFile(filepath.Join(s.Dir, "main.tf"), []byte(config), 0o600),
	)
}

// Command returns OpenTofu with the given arguments. When ctx ends it is
// interrupted, as by Ctrl-C, so that it saves its state and stops the provider.
func (s Sandbox) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.Tofu, args...)
	cmd.Dir = s.Dir
	cmd.Env = []string{
		"HOME=" + s.Dir,
		"TMPDIR=" + os.TempDir(),
		"TF_CLI_CONFIG_FILE=" + filepath.Join(s.Dir, "tofurc"),
		"TF_IN_AUTOMATION=1",
		"TF_INPUT=0",
		"CHECKPOINT_DISABLE=1",
		"GKE_ENDPOINT=" + s.Endpoint,
		"GKE_ACCESS_TOKEN=" + AccessToken,
		// Should anything look for default credentials, it gets no further than the fake.
		"GCE_METADATA_HOST=" + strings.TrimPrefix(s.Endpoint, "http://"),
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = time.Minute
	return cmd
}
