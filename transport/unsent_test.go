package transport_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/gcpsettle/gcpsettle/transport"
)

type handshakeTimeout struct{}

func (handshakeTimeout) Error() string { return "net/http: TLS handshake timeout" }
func (handshakeTimeout) Timeout() bool { return true }

// drop fails a request as net/http does, with its error and its httptrace calls.
func drop(req *http.Request, how, text string) error {
	trace := httptrace.ContextClientTrace(req.Context())
	if trace != nil {
		trace.GetConn(req.URL.Host + ":443")
	}
	switch how {
	case "dial":
		return &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.EADDRNOTAVAIL)}
	case "dns-timeout":
		return &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "i/o timeout", Name: req.URL.Host, IsTimeout: true}}
	case "no-such-host":
		return &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "no such host", Name: req.URL.Host, IsNotFound: true}}
	case "tls-timeout":
		return handshakeTimeout{}
	case "tls-reset":
		return reset.err
	}
	if trace != nil {
		trace.GotConn(httptrace.GotConnInfo{})
		trace.WroteRequest(httptrace.WroteRequestInfo{})
	}
	switch {
	case how == "lost":
		return errors.New("http2: client connection lost")
	case how == "no-route":
		return &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.EHOSTUNREACH)}
	case text != "":
		return errors.New(text)
	}
	return &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
}

var serviceAccountJSON = sync.OnceValue(func() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	text, _ := json.Marshal(string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	return `{"type":"service_account","client_email":"a@p.iam.gserviceaccount.com","token_uri":"https://oauth2.googleapis.com/token","private_key":` + string(text) + `}`
})

// authenticated puts a real auth library, "oauth2" or "auth", over base, which
// answers its requests for a token too. With no library it returns base.
func authenticated(t *testing.T, libraryAndType string, base http.RoundTripper) http.RoundTripper {
	library, kind, _ := strings.Cut(libraryAndType, "/")
	file := []byte(map[string]func() string{
		"":                func() string { return "" },
		"service_account": serviceAccountJSON,
		"authorized_user": func() string { return userCredentials("") },
		"impersonated_service_account": func() string {
			return `{"type":"impersonated_service_account","source_credentials":` + serviceAccountJSON() + `,"service_account_impersonation_url":` +
				`"https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/target@example-project.iam.gserviceaccount.com:generateAccessToken"}`
		},
		"external_account": func() string {
			return `{"type":"external_account","audience":"a","subject_token_type":"t","token_url":"https://sts.googleapis.com/v1/token",` +
				`"credential_source":{"url":"https://issuer.example/subject"}}`
		},
	}[kind]())
	client, scope := &http.Client{Transport: base}, "https://www.googleapis.com/auth/cloud-platform"
	switch library {
	case "oauth2":
		//nolint:staticcheck,nolintlint // The newest version deprecates it for files from others.
		found, err := google.CredentialsFromJSON(context.WithValue(t.Context(), oauth2.HTTPClient, client), file, scope)
		must(t, err)
		return &oauth2.Transport{Source: found.TokenSource, Base: base}
	case "auth":
		//nolint:staticcheck,nolintlint // As above.
		found, err := credentials.DetectDefault(&credentials.DetectOptions{CredentialsJSON: file, Scopes: []string{scope}, Client: client})
		must(t, err)
		api := &http.Client{Transport: base}
		must(t, httptransport.AddAuthorizationMiddleware(api, found))
		return api.Transport
	}
	return base
}

func TestAFailureToFetchATokenIsResentIfItMayPass(t *testing.T) {
	const html = `<html>The connection to status code 503 failed: i/o timeout`
	for _, credential := range []struct{ kind, failingHost string }{
		{"service_account", "oauth2.googleapis.com"}, {"authorized_user", "oauth2.googleapis.com"},
		{"impersonated_service_account", "oauth2.googleapis.com"}, {"impersonated_service_account", "iamcredentials.googleapis.com"},
		{"external_account", "sts.googleapis.com"}, {"external_account", "issuer.example"},
	} {
		for _, failure := range []struct {
			drop   string
			status int
			passes bool
		}{
			{"dial", 0, true}, {"dns-timeout", 0, true}, {"tls-timeout", 0, true}, {"lost", 0, true}, {"reset", 0, true}, {"no-such-host", 0, false},
			{"", 429, true}, {"", 500, true}, {"", 502, true}, {"", 400, false}, {"", 403, false},
		} {
			for _, library := range []string{"oauth2", "auth"} {
				virtual(t, fmt.Sprint(library, credential, failure), func(t *testing.T) {
					start, api := time.Now(), play(ok(`{}`))
					got := post(t.Context(), transport.New(authenticated(t, library+"/"+credential.kind, roundTripFunc(func(req *http.Request) (*http.Response, error) {
						switch {
						case req.URL.Host == "sqladmin.googleapis.com":
							return api.RoundTrip(req)
						case req.URL.Host != credential.failingHost || time.Since(start) > 20*time.Second:
							return ok(`{"access_token":"t","accessToken":"t","expires_in":3600,"expireTime":"2100-01-01T00:00:00Z"}`).to(req)
						case failure.status == 0:
							return nil, drop(req, failure.drop, "")
						}
						return reply{status: failure.status, body: html}.to(req)
					}))), sqlURL, "{}")
					if (got.status == http.StatusOK) != failure.passes || len(api.sent) != count(failure.passes) || !failure.passes && got.took > 5*time.Second {
						t.Errorf("after %v and %d sends: %d %s", got.took, len(api.sent), got.status, got.text())
					}
				})
			}
		}
	}
}

func TestOnlyAChangeThatWasNotWrittenIsResent(t *testing.T) {
	dropping := func(hows ...string) roundTripFunc {
		return func(req *http.Request) (_ *http.Response, err error) {
			for _, how := range hows {
				err = drop(req, how, "")
			}
			return nil, err
		}
	}
	failing := func(err error) roundTripFunc { return func(*http.Request) (*http.Response, error) { return nil, err } }
	for name, c := range map[string]struct {
		base   roundTripFunc
		unsent bool
	}{
		"a failed dial":                         {dropping("dial"), true},
		"a slow name server":                    {dropping("dns-timeout"), true},
		"a slow handshake":                      {dropping("tls-timeout"), true},
		"a reset in the handshake":              {dropping("tls-reset"), true},
		"a failed dial with no httptrace":       {failing(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}), true},
		"a busy metadata server":                {failing(&metadata.Error{Code: 503}), true},
		"an unknown host":                       {dropping("no-such-host"), false},
		"a reset after the write":               {dropping("reset"), false},
		"a reset with no httptrace":             {failing(reset.err), false},
		"a failed dial on the base's own retry": {dropping("reset", "dial"), false},
	} {
		virtual(t, name, func(t *testing.T) {
			got := post(t.Context(), transport.New(c.base), sqlURL, "{}")
			if errors.As(got.err, new(*transport.NotSentError)) != c.unsent || got.took != time.Duration(count(c.unsent))*2*time.Minute {
				t.Errorf("after %v: %v", got.took, got.err)
			}
		})
	}
	virtual(t, "an earlier attempt that may have been applied is not hidden", func(t *testing.T) {
		got := post(t.Context(), transport.New(play(unavailable, reply{err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}})), disksURL, diskBody)
		wantStatus(t, got, http.StatusServiceUnavailable)
	})
	virtual(t, "a timeout is still one to the caller", func(t *testing.T) {
		got := post(t.Context(), transport.New(dropping("dns-timeout")), sqlURL, "{}")
		if !(&url.Error{Err: got.err}).Timeout() || !errors.As(got.err, new(*net.DNSError)) {
			t.Errorf("got %v", got.err)
		}
	})
}

func TestWordsInAnErrorAreNoBrokenConnection(t *testing.T) {
	for _, err := range []error{
		errors.New("the policy forbids GET /v1/services/s/connections"),
		errors.New("no recording of EOF for GOAWAY"),
		&url.Error{Op: "Get", URL: "https://example.com/connections", Err: errors.New("stopped after 10 redirects")},
		errors.New(`oauth2: cannot fetch token: Post "https://example.com/connection/token": unsupported protocol scheme`),
	} {
		virtual(t, err.Error(), func(t *testing.T) {
			if got := get(t.Context(), transport.New(play(reply{err: err})), diskURL); got.took > 0 || !errors.Is(got.err, err) {
				t.Errorf("after %v: %v", got.took, got.err)
			}
		})
	}
}

// A hangUp is a listener that closes its first connection unread.
type hangUp struct {
	net.Listener
	done atomic.Bool
}

func (l *hangUp) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && !l.done.Swap(true) {
		_ = conn.Close()
		return l.Listener.Accept()
	}
	return conn, err
}

func TestWhatNetHTTPReallyReports(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		var arrived atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if arrived.Add(1) == 2 {
				panic(http.ErrAbortHandler)
			}
			_, _ = fmt.Fprint(w, `{}`)
		}))
		server.EnableHTTP2, server.Listener = http2, &hangUp{Listener: server.Listener}
		server.StartTLS()
		defer server.Close()
		rt := transport.New(server.Client().Transport)
		if got := post(t.Context(), rt, server.URL+"/v1/things", "{}"); got.err != nil || arrived.Load() != 1 {
			t.Errorf("HTTP/2 %v: a change whose handshake broke arrived %d times: %v", http2, arrived.Load(), got.err)
		}
		got := post(t.Context(), rt, server.URL+"/v1/things", "{}")
		if got.err == nil || errors.As(got.err, new(*transport.NotSentError)) || arrived.Load() != 2 {
			t.Errorf("HTTP/2 %v: a change whose answer broke arrived %d times: %v", http2, arrived.Load()-1, got.err)
		}
		arrived.Store(1)
		wantStatus(t, get(t.Context(), rt, server.URL+"/v1/things"), http.StatusOK)
	}
}
