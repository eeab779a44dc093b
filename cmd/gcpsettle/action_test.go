//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

// A job plays GitHub's runner: it gives each step new files, and reads them when the step has ended.
type job struct {
	*world
	status    string            // job.status
	variables map[string]string // from GITHUB_ENV
	path      string            // from GITHUB_PATH
	log       string            // of all the steps
	summary   string            // of the last step
	temp      string
}

// A use is one step that uses the action, and the state that its post step gets.
type use struct {
	job    *job
	inputs map[string]string
	state  map[string]string
}

func newJob(t *testing.T) *job {
	t.Helper()
	_, err := exec.LookPath("node")
	need(t, err == nil, "node on PATH")
	j := &job{world: newWorld(t), status: "success", variables: map[string]string{}, path: os.Getenv("PATH")}
	j.temp = filepath.Join(j.tmp, "runner temp")
	j.must(os.Mkdir(j.temp, 0o755))
	j.env = append(j.env, "GITHUB_ACTIONS=true", "RUNNER_TEMP="+j.temp, "GITHUB_SERVER_URL="+j.deadEnd,
		"GITHUB_ACTION_REPOSITORY=gcpsettle/gcpsettle", "GITHUB_ACTION_REF=v1.2.3")
	t.Cleanup(func() {
		for _, pid := range j.servers() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return j
}

func (j *job) must(err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

func (j *job) read(name string) string {
	j.t.Helper()
	data, err := os.ReadFile(name)
	j.must(err)
	return string(data)
}

// servers returns the job's servers that are listening.
func (j *job) servers() (pids []int) {
	files, _ := filepath.Glob(filepath.Join(j.temp, "*", "server", "env"))
	for _, file := range files {
		pid, err := strconv.Atoi(regexp.MustCompile(`GCPSETTLE_PID=(\d+)`).FindStringSubmatch(j.read(file))[1])
		j.must(err)
		if cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); bytes.Contains(cmdline, []byte(file)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// step runs one step, which must exit with code, and returns its output and the state that it saved.
func (j *job) step(code int, env []string, args ...string) (string, map[string]string) {
	j.t.Helper()
	cmd := j.command(args...)
	cmd.Env = slices.Concat(j.env, env, []string{"PATH=" + j.path})
	for name, value := range j.variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	files := j.t.TempDir()
	for _, name := range []string{"GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"} {
		j.must(os.WriteFile(filepath.Join(files, name), nil, 0o600))
		cmd.Env = append(cmd.Env, name+"="+filepath.Join(files, name))
	}
	output, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrWaitDelay) {
		j.t.Fatalf("something still holds the pipes of %v", args)
	}
	if cmd.ProcessState.ExitCode() != code {
		j.t.Fatalf("%v: want exit %d, got %v:\n%s", args, code, err, output)
	}
	j.log += string(output)
	j.summary = j.read(filepath.Join(files, "GITHUB_STEP_SUMMARY"))
	maps.Copy(j.variables, j.pairs(filepath.Join(files, "GITHUB_ENV")))
	for folder := range strings.Lines(j.read(filepath.Join(files, "GITHUB_PATH"))) {
		j.path = strings.TrimSuffix(folder, "\n") + ":" + j.path
	}
	return string(output), j.pairs(filepath.Join(files, "GITHUB_STATE"))
}

// pairs reads a file of NAME<<DELIMITER blocks.
func (j *job) pairs(file string) map[string]string {
	j.t.Helper()
	pairs := map[string]string{}
	for text := j.read(file); text != ""; {
		head, rest, _ := strings.Cut(text, "\n")
		name, delimiter, opened := strings.Cut(head, "<<")
		value, rest, closed := strings.Cut(rest, "\n"+delimiter+"\n")
		if !opened || !closed {
			j.t.Fatalf("%s is malformed at %q", filepath.Base(file), head)
		}
		pairs[name], text = value, rest
	}
	return pairs
}

func (j *job) run(args ...string) string {
	j.t.Helper()
	output, _ := j.step(0, nil, args...)
	return output
}

// uses returns a use of the test's own binary, aimed at the cloud, unless the names and values say otherwise.
func (j *job) uses(inputs ...string) *use {
	u := &use{job: j, inputs: map[string]string{"binary": gcpsettle, "upstream": j.url}}
	for pair := range slices.Chunk(inputs, 2) {
		u.inputs[pair[0]] = pair[1]
	}
	return u
}

// play runs the script that action.yml names for a stage, with the inputs that it declares.
func (u *use) play(stage string, code int) string {
	j := u.job
	j.t.Helper()
	root, err := filepath.Abs("../..")
	j.must(err)
	declared, runs, _ := strings.Cut(j.read(filepath.Join(root, "action.yml")), "\nruns:")
	var env []string
	for _, input := range regexp.MustCompile(`(?m)^  ([\w-]+):\n(?:    [^d].*\n|    description.*\n)*(?:    default: (.*))?`).FindAllStringSubmatch(declared, -1) {
		value, given := u.inputs[input[1]]
		if !given {
			value = strings.ReplaceAll(strings.Trim(input[2], `"`), "${{ job.status }}", j.status)
		}
		env = append(env, "INPUT_"+strings.ToUpper(input[1])+"="+value)
	}
	for name, value := range u.state {
		env = append(env, "STATE_"+name+"="+value)
	}
	script := regexp.MustCompile(`(?m)^  ` + stage + `: (.*)`).FindStringSubmatch(runs)[1]
	output, state := j.step(code, env, "node", filepath.Join(root, script))
	u.state = state
	return output
}

// publish serves release 1.2.3, whose command is always aimed at the cloud, and returns the URL of its releases.
// The first download fails. If the archive is tampered with, that is after its checksum was taken.
func (j *job) publish(tampered bool) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	script := fmt.Sprintf("#!/bin/sh\nexec %q \"$@\" --upstream %s\n", gcpsettle, j.url)
	j.must(files.WriteHeader(&tar.Header{Name: "gcpsettle", Mode: 0o755, Size: int64(len(script))}))
	_, err := files.Write([]byte(script))
	j.must(errors.Join(err, files.Close(), zipped.Close()))
	name := "gcpsettle_1.2.3_linux_" + runtime.GOARCH + ".tar.gz"
	checksums := fmt.Sprintf("%064d  %s.sbom.json\n%x  %[2]s\n", 0, name, sha256.Sum256(archive.Bytes()))
	if tampered {
		archive.WriteByte(0)
	}

	const releases = "/gcpsettle/gcpsettle/releases/"
	var tries atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc(releases+"download/v1.2.3/checksums.txt", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(checksums)) })
	mux.HandleFunc(releases+"download/v1.2.3/"+name, func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		_, _ = w.Write(archive.Bytes())
	})
	mux.HandleFunc(releases+"latest/download/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, releases+"download/v1.2.3/"+r.PathValue("file"), http.StatusFound)
	})
	server := httptest.NewServer(mux)
	j.t.Cleanup(server.Close)
	j.env = append(j.env, "GITHUB_SERVER_URL="+server.URL)
	return server.URL + releases
}

// masks fails unless each secret is masked, and is nowhere else in the log or the summary.
func (j *job) masks(secrets ...string) {
	j.t.Helper()
	rest := regexp.MustCompile(`(?m)^::add-mask::.*\n`).ReplaceAllString(j.log, "") + j.summary
	for _, secret := range secrets {
		contains(j.t, j.log, "::add-mask::"+strings.ReplaceAll(secret, "%", "%25")+"\n")
		if strings.Contains(rest, secret) {
			j.t.Errorf("%q is printed:\n%s", secret, rest)
		}
	}
}

func (j *job) planEndlessInsert() {
	j.cloud.Plan(gcptest.Match{Action: "disks.insert"}, gcptest.Outcome{Duration: gcptest.Forever})
}

func TestTheActionCoversUnwrappedStepsAndOnlyDelaysForAQuota(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.publish(false)
	j.refuseOnce(gcptest.Match{Action: "disks.list"})
	action := j.uses("binary", "", "report", "report.json")
	action.play("main", 0)
	proxyURL, err := url.Parse(j.variables["HTTPS_PROXY"])
	j.must(err)

	contains(t, j.run("sh", "-c", "command -v gcpsettle"), j.temp)
	equal(t, "the first step", j.run(puppet, "insert=data"), "answer 200 RUNNING\n")
	equal(t, "the second step", j.run(puppet, "list"), "answer 200 \n")

	if output := action.play("post", 0); strings.Contains(output, "::error") {
		t.Errorf("a job that worked has an error:\n%s", output)
	}
	equal(t, "the outcomes", j.outcomes(), "succeeded unseen")
	contains(t, j.summary, "Exit code 0", "of which 1 resent and 0 refused", "Quotas that held calls")
	equal(t, "servers left", len(j.servers()), 0)

	password, _ := proxyURL.User.Password()
	j.masks(password, base64.StdEncoding.EncodeToString([]byte(proxyURL.User.String())))
	if kept, _ := j.step(1, nil, "grep", "-rlF", "-e", password, j.temp, j.dir); kept != "" || strings.Contains(fmt.Sprint(action.state), password) {
		t.Errorf("the password is kept in the state or in %s", kept)
	}
}

func TestTheActionFailsAJobAtItsEndForAStockout(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.planStockout()
	action := j.uses()
	action.play("main", 0)
	equal(t, "the step", j.run(puppet, "insert=data"), "answer 200 RUNNING\n")

	output := action.play("post", 1)
	if !regexp.MustCompile(`(?m)^::error title=gcpsettle::.*` + gcptest.Stockout).MatchString(output) {
		t.Errorf("no annotation names the stockout:\n%s", output)
	}
	contains(t, j.summary, "Exit code 121", diskName, gcptest.Stockout)
	equal(t, "HTTPS_PROXY afterwards", j.variables["HTTPS_PROXY"], j.deadEnd)
}

func TestTheActionLeavesWorkingVariablesToLaterPostSteps(t *testing.T) {
	t.Parallel()
	const github = "localhost,127.0.0.1,github.com,githubusercontent.com,ghcr.io,blob.core.windows.net"
	for name, c := range map[string]struct {
		before, after []string
		upper, lower  string // NO_PROXY and no_proxy during the job
	}{
		"with nothing set": {upper: github, after: []string{"HTTPS_PROXY=", "https_proxy=", "NO_PROXY="}},
		"with exemptions and no proxy": {
			before: []string{"no_proxy=corp.test,.googleapis.com"}, upper: "corp.test," + github, lower: "corp.test," + github,
			after: []string{"HTTPS_PROXY=", "https_proxy=", "no_proxy=corp.test,.googleapis.com", "NO_PROXY=corp.test,.googleapis.com"},
		},
		"with a proxy in one case, and a CA": {
			before: []string{"HTTPS_PROXY=http://127.0.0.1:1", "SSL_CERT_FILE=/dev/null"},
			after:  []string{"HTTPS_PROXY=http://127.0.0.1:1", "https_proxy=http://127.0.0.1:1", "SSL_CERT_FILE=/dev/null"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.env = append(slices.DeleteFunc(j.env, regexp.MustCompile(`(?i)^\w+_proxy=`).MatchString), c.before...)
			action := j.uses()
			action.play("main", 0)
			equal(t, "NO_PROXY", j.variables["NO_PROXY"], c.upper)
			equal(t, "no_proxy", j.variables["no_proxy"], c.lower)
			action.play("post", 0)
			for _, pair := range c.after {
				name, want, _ := strings.Cut(pair, "=")
				equal(t, name, j.variables[name], want)
			}
			for _, name := range []string{"CURL_CA_BUNDLE", "HTTPLIB2_CA_CERTS", "NODE_EXTRA_CA_CERTS"} {
				contains(t, j.read(j.variables[name]), "BEGIN CERTIFICATE")
			}
		})
	}
}

func TestTheActionFollowsOnlyBrieflyInACancelledJob(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.planEndlessInsert()
	action := j.uses("follow", "1h") // longer than the test's patience
	action.play("main", 0)
	j.run(puppet, "insert=data")
	j.status = "cancelled"
	contains(t, action.play("post", 0), "gcpsettle wait")
	contains(t, j.summary, diskName)
}

func TestTheActionGoesOnFollowingIfAStepHasSignalledTheServer(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.cloud.Plan(gcptest.Match{Action: "disks.insert"}, gcptest.Outcome{Duration: 3 * time.Second, Failure: &gcptest.Failure{Code: gcptest.Stockout}})
	action := j.uses()
	action.play("main", 0)
	j.run(puppet, "insert=data")
	j.run("sh", "-c", `kill "$GCPSETTLE_PID"; while [ -e "$GCPSETTLE_ACTION_DIR/server/env" ]; do sleep 0.1; done`)
	contains(t, action.play("post", 1), gcptest.Stockout)
}

func TestTheActionFailsAJobWhoseServerDied(t *testing.T) {
	t.Parallel()
	for want, withShell := range map[string]bool{"the server died of signal 9": false, "the server was killed": true} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			action := j.uses()
			action.play("main", 0)
			target := j.servers()[0]
			if withShell {
				group, err := syscall.Getpgid(target)
				j.must(err)
				if group == syscall.Getpgrp() {
					t.Fatal("the server is not detached")
				}
				target = -group
			}
			j.must(syscall.Kill(target, syscall.SIGKILL))
			contains(t, action.play("post", 1), "::error title=gcpsettle::"+want)
			equal(t, "HTTPS_PROXY afterwards", j.variables["HTTPS_PROXY"], j.deadEnd)
		})
	}
}

func TestTheActionKeepsOneServerWhenAJobUsesItAgain(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.planStockout()
	first, same, other := j.uses("strict", "true"), j.uses("strict", "Yes"), j.uses()
	first.play("main", 0)
	before := maps.Clone(j.variables)
	contains(t, same.play("main", 0), "that server goes on")
	contains(t, other.play("main", 1), "with other inputs")
	other.play("post", 0)
	same.play("post", 0)
	equal(t, "servers", len(j.servers()), 1)
	equal(t, "the variables are unchanged", maps.Equal(j.variables, before), true)
	j.run(puppet, "insert=data", "poll")
	contains(t, first.play("post", 1), gcptest.Stockout)
}

func TestTheActionTakesInputsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.publish(false)
	j.planEndlessInsert()
	action := j.uses("binary", "", "version", " Latest\n", "strict", "True ", "hold", "no", "verbose", "", "follow", "1 second\n",
		"rate", " 600 a minute", "max-delay", "", "upstream", j.url+"\n", "report", "~/report.json",
		"redis", "redis://user:s3cret%2Fword@"+closedAddress(t)+"\n")
	action.play("main", 0)
	args := j.read(fmt.Sprintf("/proc/%d/cmdline", j.servers()[0]))
	equal(t, "the flags", strings.Join(strings.Split(args, "\x00")[3:], " "),
		"--strict --follow=1 second --rate=600 a minute --upstream="+j.url+" --report="+j.dir+"/report.json --upstream "+j.url+" ")
	j.run(puppet, "insert=data")
	contains(t, action.play("post", 1), "is unfinished, and the input strict is on", "the store")
	j.masks("s3cret%2Fword", "s3cret/word")
}

func TestTheActionNamesWhyItCannotStart(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		inputs []string
		env    string
	}{
		"but checksums.txt says":           {inputs: []string{"binary", "", "version", "v1.2.3"}},
		"v9.9.9/checksums.txt does not":    {inputs: []string{"binary", "", "version", "9.9.9"}},
		"version takes three numbers":      {inputs: []string{"binary", "", "version", "1.2"}},
		"at main, which names no release":  {inputs: []string{"binary", ""}, env: "GITHUB_ACTION_REF=main"},
		"binary names no file":             {inputs: []string{"binary", "bin/gcpsettle"}},
		"version and binary are both":      {inputs: []string{"version", "1.2.3"}},
		"upstream is empty":                {inputs: []string{"upstream", " "}},
		"upstream takes a URL with no":     {inputs: []string{"upstream", "http://user:s3cret@127.0.0.1:1"}},
		"strict takes true or false":       {inputs: []string{"strict", "ture"}},
		"rate takes one value":             {inputs: []string{"rate", "20/s\n600/m\n"}},
		"600s for seconds":                 {inputs: []string{"follow", "600"}},
		"with the password percent-encode": {inputs: []string{"redis", "redis://:s3cret#@127.0.0.1:1"}},
		"needs Linux or macOS":             {env: `NODE_OPTIONS=--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'win32'})`},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.publish(true)
			if c.env != "" {
				j.env = append(j.env, c.env)
			}
			action := j.uses(c.inputs...)
			_, annotation, _ := strings.Cut(action.play("main", 1), "::error title=gcpsettle::")
			contains(t, annotation, want)
			if secret := regexp.MustCompile(`s3cret#?`).FindString(fmt.Sprint(c.inputs)); secret != "" {
				j.masks(secret)
			}
			equal(t, "the post step's output", action.play("post", 0), "")
			equal(t, "variables and servers", len(j.variables)+len(j.servers()), 0)
			equal(t, "PATH", j.path, os.Getenv("PATH"))
		})
	}
}

// exampleScript returns the block scalars of a deployment example, with a call by the puppet in place of gcloud's.
func (j *job) exampleScript(name string) string {
	j.t.Helper()
	script := fmt.Sprintf("gcloud() { %q insert=data; }\n", puppet)
	var indent string
	for line := range strings.Lines(j.read("../../examples/deploy/" + name)) {
		if margin, opens := strings.CutSuffix(line, "- |\n"); opens {
			indent = margin + "  "
		} else if indent != "" && (line == "\n" || strings.HasPrefix(line, indent)) {
			script += strings.TrimPrefix(line, indent)
		} else {
			indent = ""
		}
	}
	return script
}

func TestTheDeploymentExamplesEndWithTheServersVerdict(t *testing.T) {
	t.Parallel()
	for _, code := range []int{0, report.ExitFailed} {
		start := func(t *testing.T) *job {
			t.Helper()
			t.Parallel()
			j := &job{world: newWorld(t)}
			if code != 0 {
				j.planStockout()
			}
			return j
		}
		t.Run(fmt.Sprint("GitLab ", code), func(t *testing.T) {
			j := start(t)
			releases := j.publish(false)
			j.env = append(j.env, "GCPSETTLE_VERSION=1.2.3", "GCPSETTLE_RELEASES="+releases+"download")
			// This is how GitLab's runner starts a job's lines.
			got := j.expect(code, j.command("bash", "-eo", "pipefail", "-c", `: | eval "$0"`, j.exampleScript("gitlab-ci.yml")+"gcloud"))
			contains(t, got.stdout, "answer 200")
		})
		t.Run(fmt.Sprint("Kubernetes ", code), func(t *testing.T) {
			j := start(t)
			var log screen
			sidecar := j.command(gcpsettle, "serve", "--env-file=env", "--report=report.json", "--upstream", j.url)
			sidecar.Stderr = &log
			j.must(sidecar.Start())
			go func() { _ = sidecar.Wait() }() // Kubernetes ignores its exit code too
			log.await(t, "serving on")
			got := j.expect(code, j.command("sh", "-ec", strings.ReplaceAll(j.exampleScript("job.yaml"), "/run/gcpsettle", ".")))
			contains(t, got.stdout, "answer 200", diskName)
		})
	}
}
