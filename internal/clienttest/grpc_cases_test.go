package clienttest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/jwt"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// These tests play the scripts of transport/cases_test.go and recorded_test.go,
// which describe their formats.

// A scriptBody is a JSON value, a string that holds the body itself, or null.
type scriptBody string

func (b *scriptBody) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(b))
	}
	*b = scriptBody(data)
	return nil
}

type scriptRequest struct {
	Method, URL string
	Body        scriptBody
}

// rpc uses v3 of Resource Manager for v1, which has no gRPC but the same paths.
func (r scriptRequest) rpc(t *testing.T) (rpc, bool) {
	return rpcFor(t, r.Method, strings.Replace(r.URL, "cloudresourcemanager.googleapis.com/v1/", "cloudresourcemanager.googleapis.com/v3/", 1), string(r.Body))
}

type scriptStep struct {
	Match  struct{ Method, Host, Path string }
	Status int
	Drop   string
	Body   scriptBody
	Until  int `json:"until_seconds"`
}

type scriptedCase struct {
	ID, Auth string
	Before   []scriptRequest
	Idle     int `json:"idle_seconds"`
	Request  scriptRequest
	Script   []scriptStep
	Expect   struct {
		Outcome       string
		Sends         int      `json:"sends_of_original_request"`
		Within        int      `json:"within_seconds"`
		ErrorContains []string `json:"error_contains"`
		BodyContains  []string `json:"body_contains"`
	}
}

var (
	gkeResource   = regexp.MustCompile(`/clusters/[^/]+(/nodePools/[^/]+)?$`)
	unfinished    = regexp.MustCompile(`"status":\s*"(PENDING|RUNNING)"`)
	untypedResult = regexp.MustCompile(`"response":\s*\{\s*("[^@])`)
	sameRoutes    = strings.NewReplacer("/locations/", "/zones/", "cloudresourcemanager.googleapis.com/v3/", "cloudresourcemanager.googleapis.com/v1/")
)

func routeOf(verb, host, path string) string { return verb + " " + sameRoutes.Replace(host+path) }

// A player answers as a case's script says.
type player struct {
	t        *testing.T
	start    time.Time
	steps    map[string][]scriptStep
	original string // the route of the case's own request
	sends    int
}

// next returns the step that answers a route now, and uses it up if take says so.
func (p *player) next(route string, take func(scriptStep) bool) (scriptStep, bool) {
	steps := p.steps[route]
	for len(steps) > 1 && steps[0].Until > 0 && time.Since(p.start) >= time.Duration(steps[0].Until)*time.Second {
		steps = steps[1:]
	}
	if len(steps) == 0 || !take(steps[0]) {
		return scriptStep{}, false
	}
	if steps[0].Until == 0 && len(steps) > 1 {
		p.steps[route] = steps[1:]
	}
	if steps[0].Until == 0 && route == p.original {
		p.sends++
	}
	return steps[0], true
}

func (p *player) RoundTrip(req *http.Request) (*http.Response, error) {
	step, ok := p.next(routeOf(req.Method, req.URL.Host, req.URL.Path), func(scriptStep) bool { return true })
	switch {
	case !ok && !gkeResource.MatchString(req.URL.Path):
		p.t.Errorf("the script has no answer to %s %s", req.Method, req.URL)
		fallthrough
	case !ok:
		return jsonResponse(http.StatusOK, `{"status":"RUNNING"}`)
	case step.Status == 0:
		return nil, cmp.Or(dialErrors[step.Drop], io.ErrUnexpectedEOF)
	}
	return jsonResponse(step.Status, string(step.Body))
}

// dialErrors are the drops that come before anything is sent.
var dialErrors = map[string]error{
	"dial":        &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.EADDRNOTAVAIL)},
	"dns-timeout": &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "i/o timeout", Name: "host", IsTimeout: true}},
}

// failDials sends an attempt that must fail to connect on a connection that does,
// so that the error is grpc-go's own.
func (p *player) failDials(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	step, fails := p.next(p.original, func(s scriptStep) bool { return dialErrors[s.Drop] != nil })
	if !fails {
		return invoke(ctx, method, req, reply, cc, opts...)
	}
	dead, err := grpc.NewClient("passthrough:///nowhere", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return nil, dialErrors[step.Drop] }))
	must(p.t, err)
	defer func() { _ = dead.Close() }()
	return dead.Invoke(ctx, method, req, reply, opts...)
}

// plainTokens are credentials for a connection that has no TLS.
type plainTokens struct{ oauth2.TokenSource }

func (plainTokens) RequireTransportSecurity() bool { return false }

func (p plainTokens) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := p.Token()
	if err != nil {
		return nil, err
	}
	return map[string]string{"authorization": "Bearer " + token.AccessToken}, nil
}

// serviceAccount returns credentials whose tokens come from the script.
func (p *player) serviceAccount() grpc.DialOption {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(p.t, err)
	config := jwt.Config{TokenURL: "https://oauth2.googleapis.com/token", PrivateKey: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})}
	return grpc.WithPerRPCCredentials(plainTokens{config.TokenSource(context.WithValue(p.t.Context(), oauth2.HTTPClient, &http.Client{Transport: p}))})
}

func TestReportedCasesOverGRPC(t *testing.T) {
	files, err := filepath.Glob("../../transport/testdata/cases*.json")
	must(t, err)
	ran, total := 0, 0
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		var cases []scriptedCase
		must(t, json.Unmarshal(data, &cases))
		for _, c := range cases {
			total++
			if !slices.ContainsFunc(append(c.Before, c.Request), func(r scriptRequest) bool { _, ok := r.rpc(t); return !ok }) {
				ran++
				virtual(t, c.ID, c.run)
			}
		}
	}
	if t.Logf("%d of %d cases have a linked twin", ran, total); ran < 30 {
		t.Error("too few cases ran")
	}
}

func (c scriptedCase) run(t *testing.T) {
	u, err := url.Parse(c.Request.URL)
	must(t, err)
	p := &player{t: t, start: time.Now(), steps: map[string][]scriptStep{}, original: routeOf(c.Request.Method, u.Host, u.Path)}
	call, _ := c.Request.rpc(t)
	for _, step := range c.Script {
		// Some scripts leave out the type of a result, without which it has no binary form.
		step.Body = scriptBody(untypedResult.ReplaceAllString(string(step.Body), `"response":{"@type":"`+typesPrefix+call.result+`",$1`))
		route := routeOf(step.Match.Method, cmp.Or(step.Match.Host, u.Host), step.Match.Path)
		p.steps[route] = append(p.steps[route], step)
	}
	first := p.steps[p.original][0]
	opts := []grpc.DialOption{grpc.WithChainUnaryInterceptor(transport.UnaryClientInterceptor(), p.failDials)}
	if c.Auth != "" {
		if c.Auth != "oauth2/service_account" {
			t.Fatalf("this test has no credentials of the kind %s", c.Auth)
		}
		opts = append(opts, p.serviceAccount())
	}
	for _, before := range c.Before {
		call, _ := before.rpc(t)
		must(t, call.send(t.Context(), t, p, opts...))
	}
	time.Sleep(time.Duration(c.Idle) * time.Second)

	start := time.Now()
	err = call.send(t.Context(), t, p, opts...)
	if p.sends != c.Expect.Sends {
		t.Errorf("the call was sent %d times, want %d; got %v", p.sends, c.Expect.Sends, err)
	}
	if c.Expect.Within > 0 {
		wantTook(t, start, 0, time.Duration(c.Expect.Within)*time.Second)
	}
	switch {
	case c.Expect.Outcome == "passthrough":
		wantUnchanged(t, call, err, first.Status, first.Body)
	case c.Expect.Outcome == "success":
		must(t, err)
		wantFinished(t, call.out)
		wantParts(t, protojson.Format(call.out), c.Expect.BodyContains...)
	case first.Status == 0:
		wantCode(t, err, codes.Unavailable) // The text that the case expects is net/http's.
	case err == nil || strings.Contains(err.Error(), "goroutine"):
		t.Errorf("want a short error, got %v", err)
	default:
		wantParts(t, err.Error(), c.Expect.ErrorContains...)
	}
}

// wantUnchanged compares an outcome with what a bare client gets for one answer.
func wantUnchanged(t *testing.T, call rpc, err error, httpStatus int, body scriptBody) {
	t.Helper()
	got := call.out
	call.out = got.ProtoReflect().New().Interface()
	want := call.send(t.Context(), t, backendFunc(func(*http.Request) (*http.Response, error) { return jsonResponse(httpStatus, string(body)) }))
	if httpStatus == http.StatusOK && want != nil {
		t.Fatalf("the answer does not fit its twin: %v", want)
	}
	if fmt.Sprint(err) != fmt.Sprint(want) || len(status.Convert(err).Details()) != len(status.Convert(want).Details()) || protojson.Format(got) != protojson.Format(call.out) {
		t.Errorf("got %v and %v, want %v and %v", got, err, call.out, want)
	}
}

func wantFinished(t *testing.T, answer proto.Message) {
	t.Helper()
	m := answer.ProtoReflect()
	if m.Descriptor().Name() != "Operation" {
		return
	}
	if done := m.Descriptor().Fields().ByName("done"); done != nil && !m.Get(done).Bool() || done == nil && unfinished.MatchString(protojson.Format(answer)) {
		t.Errorf("the operation came back unfinished: %v", answer)
	}
}

type recordedReply struct {
	Status int
	Body   scriptBody
}

type recordedCall struct {
	ID, Kind, Final string
	Request         scriptRequest
	Response        recordedReply
	Polls           []recordedReply
}

var workloadPath = regexp.MustCompile(`/(builds|batches)$|/(jobs|triggers|transferJobs)/[^/]+:run$|:(submitAsOperation|instantiate\w*)$`)

func TestRecordedTrafficOverGRPC(t *testing.T) {
	dir := os.Getenv("GCPSETTLE_DATA")
	if dir == "" {
		t.Skip("set GCPSETTLE_DATA to a folder with exchanges.jsonl")
	}
	data, err := os.ReadFile(filepath.Join(dir, "exchanges.jsonl"))
	must(t, err)
	ran, total := 0, 0
	for line := range bytes.Lines(data) {
		var r recordedCall
		must(t, json.Unmarshal(line, &r))
		total++
		if call, ok := rpcFor(t, r.Request.Method, r.Request.URL, ""); ok {
			ran++
			virtual(t, r.ID, func(t *testing.T) { r.run(t, call) })
		}
	}
	if t.Logf("%d of %d recordings have a linked twin", ran, total); ran < 50 {
		t.Error("too few recordings ran")
	}
}

func (r recordedCall) run(t *testing.T, call rpc) {
	var op struct{ Name string }
	_ = json.Unmarshal([]byte(r.Response.Body), &op)
	replies, requests, recognised := append([]recordedReply{r.Response}, r.Polls...), 0, false
	err := call.send(t.Context(), t, backendFunc(func(req *http.Request) (*http.Response, error) {
		switch requests++; {
		case requests == 1:
		case strings.HasPrefix(call.host, "container.") && gkeResource.MatchString(req.URL.Path):
			return jsonResponse(http.StatusOK, `{"status":"RUNNING"}`)
		case req.URL.Host != call.host || !strings.HasSuffix(strings.TrimSuffix(req.URL.Path, ":wait"), "/"+op.Name):
			t.Errorf("%s was polled at %s", op.Name, req.URL)
		}
		reply := replies[min(requests, len(replies))-1]
		return jsonResponse(reply.Status, string(reply.Body))
	}), grpc.WithChainUnaryInterceptor(transport.UnaryClientInterceptor(transport.OnStart(func(opwatch.Operation) { recognised = true }))))

	u, _ := url.Parse(r.Request.URL)
	switch {
	case r.Kind == "plain" || r.Request.Method == http.MethodPost && workloadPath.MatchString(u.Path):
		if wantUnchanged(t, call, err, r.Response.Status, r.Response.Body); recognised || requests != 1 {
			t.Errorf("%s did not pass through: %d requests", call.name, requests)
		}
	case !recognised:
		t.Errorf("%s was not recognised: %v", call.name, err)
	case r.Final == "success":
		must(t, err)
		wantFinished(t, call.out)
	case r.Final == "failure":
		failedOperation(t, err)
	}
}
