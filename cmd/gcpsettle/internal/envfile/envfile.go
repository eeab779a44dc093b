// Package envfile keeps the file in which a server tells its clients how to reach it.
// It has a NAME=value line for each variable, with no quotes, as GitHub Actions and Docker read them.
package envfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

const (
	// pidVariable also shows that a file, or an environment, is from a server.
	pidVariable = "GCPSETTLE_PID"
	maxSize     = 1 << 20
	// checkTimeout is long, since a server that is only busy must not lose its file to another.
	checkTimeout = 10 * time.Second
)

// Claim makes sure that a new server may write a file, and removes one that a dead server has left.
func Claim(ctx context.Context, name string, getenv func(string) string) error {
	// The new server would send all that it gets to the old one.
	if getenv(pidVariable) != "" && isServer(getenv("HTTPS_PROXY")) && ask(ctx, getenv("HTTPS_PROXY")) != nil {
		return errors.New("HTTPS_PROXY names a gcpsettle server that has stopped; start this one without the variables of that one's env file")
	}
	if strings.ContainsAny(name, "\r\n") {
		return errors.New("the name of the env file has a line break")
	}
	info, err := os.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var variables map[string]string
	if info.Mode().IsRegular() {
		variables, err = read(name)
	}
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular(), info.Size() > 0 && variables[pidVariable] == "":
		return fmt.Errorf("%s was not written by gcpsettle serve, which would replace it; name a new file", name)
	case ask(ctx, variables["HTTPS_PROXY"]) == nil:
		return fmt.Errorf("%s belongs to a server that is still running, as process %s; stop that, or name another file", name, variables[pidVariable])
	}
	return os.Remove(name)
}

// Write makes the file appear whole, and readable only by its user.
func Write(name string, env []string) error {
	file, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+"-")
	if err != nil {
		return fmt.Errorf("cannot write the env file: %w", err)
	}
	_, err = fmt.Fprintf(file, "%s\n%s=%d\n", strings.Join(env, "\n"), pidVariable, os.Getpid())
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return fmt.Errorf("cannot write the env file: %w", err)
	}
	return nil
}

// Check returns an error unless the server that wrote a file answers.
func Check(ctx context.Context, name string) error {
	variables, err := read(name)
	if err != nil {
		return fmt.Errorf("no server is ready: %w", err)
	}
	if err := ask(ctx, variables["HTTPS_PROXY"]); err != nil {
		return fmt.Errorf("the server of %s does not answer: %w", name, err)
	}
	return nil
}

func read(name string) (map[string]string, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxSize))
	variables := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		variables[key] = value
	}
	return variables, err
}

// isServer keeps the password from going to any other machine.
func isServer(proxy string) bool {
	u, err := url.Parse(proxy)
	return err == nil && u.User.Username() == "gcpsettle" && apiurl.IsLocal(u.Hostname())
}

func ask(ctx context.Context, proxy string) error {
	if !isServer(proxy) {
		return errors.New("HTTPS_PROXY names none")
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, proxy+"/healthz", nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		return errors.Unwrap(err) // without the URL
	}
	_ = resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("its port answers %d", resp.StatusCode)
	}
	return nil
}
