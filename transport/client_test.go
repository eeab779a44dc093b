package transport_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/ratelimit"
	"github.com/gcpsettle/gcpsettle/transport"
)

var withoutAuth = transport.WithClientOptions(option.WithoutAuthentication())

func rsaKey(t *testing.T) []byte {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
}

// serviceAccount writes a key file whose token server is on loopback. Each token
// that it issues holds the scopes that were asked for, and has already expired.
func serviceAccount(t *testing.T) (path string) {
	var issued atomic.Int32
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var claims struct{ Scope string }
		payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(r.FormValue("assertion"), ".")[1])
		_ = json.Unmarshal(payload, &claims)
		_, _ = fmt.Fprintf(w, `{"access_token":"%d:%s","token_type":"Bearer","expires_in":1}`, issued.Add(1), claims.Scope)
	}))
	t.Cleanup(tokens.Close)
	path = filepath.Join(t.TempDir(), "key.json")
	must(t, os.WriteFile(path, fmt.Appendf(nil,
		`{"type":"service_account","client_email":"test@example.com","private_key":%q,"token_uri":%q}`, rsaKey(t), tokens.URL), 0o600))
	return path
}

func TestNewClientKeepsWhatWithHTTPClientDrops(t *testing.T) {
	keyFile := serviceAccount(t)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", keyFile)
	t.Setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "")
	found, err := google.FindDefaultCredentials(t.Context(), "found")
	must(t, err)
	static := option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "static"}))

	type opts = []option.ClientOption
	for name, c := range map[string]struct {
		opts opts
		want string
	}{
		"default credentials and scope": {nil, ":https://www.googleapis.com/auth/cloud-platform"},
		"scopes":                        {opts{option.WithScopes("narrow")}, ":narrow"},
		"oauth2/google credentials":     {opts{option.WithCredentials(found)}, ":found"},
		"a token source":                {opts{static}, "Bearer static"},
		"a quota project":               {opts{static, option.WithQuotaProject("q")}, "X-Goog-User-Project:[q]"},
		"an API key":                    {opts{option.WithAPIKey("K")}, "key=K"},
		"a user agent":                  {opts{static, option.WithUserAgent("kops/1")}, "User-Agent:[kops/1]"},
	} {
		t.Run(name, func(t *testing.T) {
			fake := fakeWith(t, gcptest.Outcome{Duration: 200 * time.Millisecond})
			server := httptest.NewServer(fake)
			defer server.Close()
			ctx, cancel := context.WithCancel(t.Context())
			client, err := transport.NewClient(ctx, transport.WithClientOptions(c.opts...))
			must(t, err)
			cancel() // as a provider's Configure does
			wantStatus(t, post(t.Context(), client.Transport, server.URL+"/compute/v1/projects/p/zones/us-central1-a/disks", diskBody), http.StatusOK)
			for _, class := range []gcptest.Class{gcptest.Write, gcptest.Poll} {
				r := fake.Requests(gcptest.Match{Class: class})[0]
				wantText(t, fmt.Sprint(r.URL, r.Header), c.want)
			}
		})
	}
}

type tokenFunc func() (*oauth2.Token, error)

func (f tokenFunc) Token() (*oauth2.Token, error) { return f() }

func TestATokenThatExpiresDuringAWaitIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakeWith(t, gcptest.Outcome{Duration: 3 * time.Hour})
		fake.InjectFunc(func(r gcptest.Request) *gcptest.Fault {
			if expiry, _ := time.Parse("Bearer "+time.RFC3339, r.Header.Get("Authorization")); time.Now().After(expiry) {
				return &gcptest.Fault{Status: http.StatusUnauthorized}
			}
			return nil
		})
		hourly := oauth2.ReuseTokenSource(nil, tokenFunc(func() (*oauth2.Token, error) {
			expiry := time.Now().Add(time.Hour)
			return &oauth2.Token{AccessToken: expiry.Format(time.RFC3339), Expiry: expiry}, nil
		}))
		own := &http.Client{Transport: &oauth2.Transport{Source: hourly, Base: fake}}
		client, err := transport.NewClient(t.Context(), transport.WithClientOptions(option.WithHTTPClient(own)))
		must(t, err)
		got := post(t.Context(), client.Transport, disksURL, diskBody)
		wantStatus(t, got, http.StatusOK)
		wantBetween(t, got.took, 3*time.Hour, 3*time.Hour)
		if _, untouched := own.Transport.(*oauth2.Transport); !untouched {
			t.Error("the caller's own client was changed")
		}
	})
}

func TestTheQuotaProjectThatAuthenticationAddsIsTheBuckets(t *testing.T) {
	server := httptest.NewServer(new(gcptest.Server))
	defer server.Close()
	limiter := ratelimit.New(ratelimit.WithRate(ratelimit.Key{}, 100, 100))
	client, err := transport.NewClient(t.Context(), transport.WithLimiter(limiter),
		transport.WithClientOptions(option.WithAPIKey("K"), option.WithQuotaProject("q")))
	must(t, err)
	for range 2 {
		get(t.Context(), client.Transport, server.URL+"/sql/v1beta4/projects/p/instances")
	}
	if !slices.ContainsFunc(limiter.Buckets(), func(s ratelimit.State) bool { return s.Key.Project == "q" }) {
		t.Errorf("the buckets are %v", limiter.Buckets())
	}
}
