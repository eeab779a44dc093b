package transport_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/auth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/transport"
)

type clientOptions = []option.ClientOption

// An identity is what a request says of its sender.
type identity struct{ token, key, quotaProject string }

// An issuer stands in for every host. It issues tokens that say how they were
// asked for, and answers any other request with an empty list.
type issuer struct {
	t        *testing.T
	mu       sync.Mutex
	refusals []int // the statuses of the next requests for a token
	last     *http.Request
}

func newIssuer(t *testing.T) *issuer {
	s := &issuer{t: t}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	// Both auth libraries send through this transport, or a clone of it.
	standard := http.DefaultTransport
	http.DefaultTransport = &http.Transport{DialContext: dial, DialTLSContext: dial}
	t.Cleanup(func() { http.DefaultTransport = standard })
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", s.write(userCredentials("")))
	t.Setenv("GOOGLE_API_USE_CLIENT_CERTIFICATE", "false")
	t.Setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "")
	t.Setenv("GOOGLE_CLOUD_UNIVERSE_DOMAIN", "")
	return s
}

func (s *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Method == http.MethodGet:
		s.last = r
		_, _ = fmt.Fprint(w, `{}`)
	case len(s.refusals) > 0:
		w.WriteHeader(s.refusals[0])
		s.refusals = s.refusals[1:]
	case strings.HasSuffix(r.URL.Path, ":generateAccessToken"):
		_, _ = fmt.Fprint(w, `{"accessToken":"impersonated","expireTime":"2999-01-01T00:00:00Z"}`)
	default:
		grant := r.FormValue("refresh_token") + r.FormValue("subject_token_type") + claimsOf(r.FormValue("assertion")).firstScope()
		_, _ = fmt.Fprintf(w, `{"access_token":"%s from %s","token_type":"Bearer","expires_in":3600}`, grant, r.Host)
	}
}

type claims struct{ Scope, Aud string }

// claimsOf returns no claims for a token that is not a JWT.
func claimsOf(token string) (c claims) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &c)
	}
	return c
}

// firstScope leaves out the narrower scopes that Compute lists after cloud-platform.
func (c claims) firstScope() string {
	first, _, _ := strings.Cut(c.Scope, " ")
	return strings.TrimPrefix(first, "https://www.googleapis.com/auth/")
}

func (s *issuer) write(content string) (path string) {
	path = filepath.Join(s.t.TempDir(), "file")
	must(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// settled returns a Compute client that is built as the README says.
func (s *issuer) settled(ctx context.Context, opts clientOptions) *compute.Service {
	s.t.Helper()
	ctx, cancel := context.WithCancel(ctx)
	cancel() // the client outlives its context
	client, err := transport.NewClient(ctx, transport.WithClientOptions(opts...))
	must(s.t, err)
	svc, err := compute.NewService(ctx, option.WithHTTPClient(client))
	must(s.t, err)
	return svc
}

// identify makes a call, and returns who it came from.
func (s *issuer) identify(svc *compute.Service) identity {
	s.t.Helper()
	_, err := svc.Networks.List("p").Do()
	must(s.t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	token := strings.TrimPrefix(s.last.Header.Get("Authorization"), "Bearer ")
	if c := claimsOf(token); c != (claims{}) {
		token = "self-signed for " + c.Aud + c.firstScope()
	}
	return identity{token, s.last.URL.Query().Get("key"), s.last.Header.Get("X-Goog-User-Project")}
}

func userCredentials(more string) string {
	return `{"type":"authorized_user","client_id":"c","client_secret":"s","refresh_token":"user"` + more + `}`
}

// serviceAccountKey returns a key whose token server is Google's.
func serviceAccountKey(t *testing.T, more string) string {
	return fmt.Sprintf(`{"type":"service_account","client_email":"test@example.com","private_key":%q%s}`, rsaKey(t), more)
}

func (s *issuer) federatedCredentials(universe string) string {
	return fmt.Sprintf(`{"type":"external_account","audience":"pool","subject_token_type":"jwt","universe_domain":"%s",`+
		`"token_url":"https://sts.%[1]s/v1/token","credential_source":{"file":%q}}`, universe, s.write("subject"))
}

func (s *issuer) x509Credentials() string {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(s.t, err)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	must(s.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(s.t, err)
	config := fmt.Sprintf(`{"cert_configs":{"workload":{"cert_path":%q,"key_path":%q}}}`,
		s.write(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))),
		s.write(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	return fmt.Sprintf(`{"type":"external_account","subject_token_type":"mtls","token_url":"https://sts.mtls.googleapis.com/v1/token",`+
		`"audience":"//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/x509",`+
		`"credential_source":{"certificate":{"certificate_config_location":%q}}}`, s.write(config))
}

func staticToken(token string) oauth2.TokenSource {
	return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})
}

func TestNewClientHasTheIdentityOfGooglesOwnClients(t *testing.T) {
	s := newIssuer(t)
	workload, key := s.x509Credentials(), serviceAccountKey(t, "")
	billed := userCredentials(`,"quota_project_id":"of-file"`)
	federated := s.federatedCredentials("googleapis.com")
	const fromX509, fromUser = "mtls from sts.mtls.googleapis.com", "user from oauth2.googleapis.com"

	for name, c := range map[string]struct {
		defaults string // Application Default Credentials
		opts     clientOptions
		want     identity
	}{
		"X.509 by default":       {workload, nil, identity{token: fromX509}},
		"X.509 in a file":        {key, clientOptions{option.WithCredentialsFile(s.write(workload))}, identity{token: fromX509}},
		"X.509 as JSON":          {key, clientOptions{option.WithCredentialsJSON([]byte(workload))}, identity{token: fromX509}},
		"federation from a file": {federated, nil, identity{token: "jwt from sts.googleapis.com"}},
		"a key":                  {key, nil, identity{token: "cloud-platform from oauth2.googleapis.com"}},
		"a key and scopes":       {key, clientOptions{option.WithScopes("narrow")}, identity{token: "narrow from oauth2.googleapis.com"}},
		"a key and an audience":  {key, clientOptions{option.WithAudiences("them")}, identity{token: "self-signed for them"}},
		"a user":                 {userCredentials(""), nil, identity{token: fromUser}},
		"a file's quota project": {billed, nil, identity{token: fromUser, quotaProject: "of-file"}},
		"another quota project":  {billed, clientOptions{option.WithQuotaProject("q")}, identity{token: fromUser, quotaProject: "q"}},
		"a token source":         {billed, clientOptions{option.WithTokenSource(staticToken("own"))}, identity{token: "own"}},
		"an API key":             {billed, clientOptions{option.WithAPIKey("K"), option.WithQuotaProject("q")}, identity{key: "K", quotaProject: "q"}},
		"no authentication":      {billed, clientOptions{option.WithoutAuthentication()}, identity{}},
		"a client of one's own":  {billed, clientOptions{option.WithHTTPClient(oauth2.NewClient(t.Context(), staticToken("own")))}, identity{token: "own"}},
		"credentials of one's own": {key,
			clientOptions{option.WithCredentials(&google.Credentials{TokenSource: staticToken("own"), JSON: []byte(billed)})},
			identity{token: "own", quotaProject: "of-file"}},
		"a key of another universe": {serviceAccountKey(t, `,"universe_domain":"example.com"`),
			clientOptions{option.WithUniverseDomain("example.com")}, identity{token: "self-signed for cloud-platform"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newIssuer(t)
			t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", s.write(c.defaults))
			googles, err := compute.NewService(t.Context(), c.opts...)
			must(t, err)
			theirs := s.identify(googles)
			if ours := s.identify(s.settled(t.Context(), c.opts)); ours != c.want || theirs != c.want {
				t.Errorf("we are %+v and Google's client is %+v, want %+v", ours, theirs, c.want)
			}
		})
	}
}

type fixedProvider string

func (p fixedProvider) Token(context.Context) (*auth.Token, error) {
	return &auth.Token{Value: string(p)}, nil
}

func TestAuthCredentialsAreNeverReplacedByTheDefaultOnes(t *testing.T) {
	s := newIssuer(t)
	own := option.WithAuthCredentials(auth.NewCredentials(&auth.CredentialsOptions{TokenProvider: fixedProvider("own")}))
	for _, ctx := range []context.Context{t.Context(), context.WithValue(t.Context(), oauth2.HTTPClient, new(http.Client))} {
		if got := s.identify(s.settled(ctx, clientOptions{own})); got.token != "own" {
			t.Errorf("the token is %q", got.token)
		}
	}
}

func TestNewClientKeepsWhatTheNewerAuthLibraryDrops(t *testing.T) {
	foreign, private := newIssuer(t).federatedCredentials("example.com"), userCredentials(`,"token_uri":"https://example.com/token"`)
	for name, c := range map[string]struct {
		defaults string
		opts     clientOptions
		token    string
	}{
		//nolint:staticcheck // deprecated, but a program that passes it must not become someone else
		"impersonation":                     {userCredentials(""), clientOptions{option.ImpersonateCredentials("other"), option.WithScopes("s")}, "impersonated"},
		"a universe that only a file names": {foreign, nil, "jwt from sts.example.com"},
		"the same file as JSON":             {userCredentials(""), clientOptions{option.WithCredentialsJSON([]byte(foreign))}, "jwt from sts.example.com"},
		"a user's own token server":         {private, nil, "user from example.com"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newIssuer(t)
			t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", s.write(c.defaults))
			if got := s.identify(s.settled(t.Context(), c.opts)); got.token != c.token {
				t.Errorf("the token is %q, want %q", got.token, c.token)
			}
		})
	}
	t.Run("a token server in a named file or in gcloud's", func(t *testing.T) {
		s, home := newIssuer(t), t.TempDir()
		named := s.identify(s.settled(t.Context(), clientOptions{option.WithCredentialsFile(s.write(private))}))

		gcloud := filepath.Join(home, ".config", "gcloud")
		must(t, os.MkdirAll(gcloud, 0o700))
		must(t, os.WriteFile(filepath.Join(gcloud, "application_default_credentials.json"), []byte(private), 0o600))
		t.Setenv("HOME", home)
		t.Setenv("APPDATA", filepath.Dir(gcloud))
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
		if found := s.identify(s.settled(t.Context(), nil)); named.token != "user from example.com" || found != named {
			t.Errorf("the tokens are %q and %q", named.token, found.token)
		}
	})
	t.Run("tokens that change and have no expiry", func(t *testing.T) {
		s, token := newIssuer(t), "first"
		source := tokenFunc(func() (*oauth2.Token, error) { return &oauth2.Token{AccessToken: token}, nil })
		svc := s.settled(t.Context(), clientOptions{option.WithTokenSource(source)})
		s.identify(svc)
		token = "second"
		if got := s.identify(svc); got.token != token {
			t.Errorf("the token is %q, want %q", got.token, token)
		}
	})
	t.Run("the context's client for tokens", func(t *testing.T) {
		s := newIssuer(t)
		ctx := context.WithValue(t.Context(), oauth2.HTTPClient, &http.Client{Transport: play(ok(`{"access_token":"by context"}`))})
		if got := s.identify(s.settled(ctx, nil)); got.token != "by context" {
			t.Errorf("the token is %q", got.token)
		}
	})
	t.Run("a user agent", func(t *testing.T) {
		s := newIssuer(t)
		s.identify(s.settled(t.Context(), clientOptions{option.WithUserAgent("kops/1")}))
		if got := s.last.UserAgent(); got != "kops/1" {
			t.Errorf("the user agent is %q", got)
		}
	})
	t.Run("a resend after a token server's 502", func(t *testing.T) {
		s := newIssuer(t)
		s.refusals = []int{http.StatusBadGateway}
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", s.write(serviceAccountKey(t, "")))
		if got := s.identify(s.settled(t.Context(), nil)); got.token == "" || len(s.refusals) > 0 {
			t.Errorf("the token is %q, with the refusals %v left", got.token, s.refusals)
		}
	})
	t.Run("the type of a token server's refusal", func(t *testing.T) {
		s := newIssuer(t)
		s.refusals = []int{http.StatusBadRequest}
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", s.write(serviceAccountKey(t, "")))
		_, err := s.settled(t.Context(), nil).Networks.List("p").Do()
		var refused *oauth2.RetrieveError
		if !errors.As(err, &refused) || refused.Response.StatusCode != http.StatusBadRequest {
			t.Errorf("got %v, want an *oauth2.RetrieveError", err)
		}
	})
}
