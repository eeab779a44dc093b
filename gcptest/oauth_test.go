package gcptest_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"golang.org/x/oauth2/jwt"
	tokeninfo "google.golang.org/api/oauth2/v2"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestCredentialsGetATokenThatNamesTheirOwner(t *testing.T) {
	cloud := new(gcptest.Server)
	ctx := context.WithValue(t.Context(), oauth2.HTTPClient, cloud.Client())
	account := jwt.Config{
		Email: "robot@demo.iam.gserviceaccount.com", TokenURL: google.JWTTokenURL,
		PrivateKey: x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048))),
	}
	user := oauth2.Config{ClientID: "id", Endpoint: google.Endpoint}
	svc := must(tokeninfo.NewService(ctx, option.WithHTTPClient(cloud.Client())))
	for email, source := range map[string]oauth2.TokenSource{
		account.Email:        account.TokenSource(ctx),
		"tester@example.com": user.TokenSource(ctx, &oauth2.Token{RefreshToken: "any"}),
	} {
		token := must(source.Token())
		equal(t, "lifetime", time.Until(token.Expiry).Round(time.Hour), time.Hour)
		equal(t, "owner", must(svc.Tokeninfo().AccessToken(token.AccessToken).Do()).Email, email)
		contains(t, get(cloud, "https://oauth2.googleapis.com/tokeninfo?access_token="+token.AccessToken).body, email, `"expires_in":"3599"`)
	}
	for form, want := range map[string]string{
		"grant_type=password": "unsupported_grant_type",
		"grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=x": "invalid_grant",
	} {
		got := send(cloud.Client(), http.MethodPost, google.JWTTokenURL, form)
		equal(t, "status", got.status, 400)
		contains(t, got.body, want)
	}
}

func TestAFallbackKeepsWhatTheFakeOnceLacked(t *testing.T) {
	for _, request := range []string{
		"POST https://oauth2.googleapis.com/token",
		"POST https://www.googleapis.com/oauth2/v2/tokeninfo",
		"GET https://storage.googleapis.com/storage/v1/b/state/o/config",
		"POST https://storage.googleapis.com/upload/storage/v1/b/state/o?uploadType=multipart",
		"GET http://127.0.0.1/storage/v1/b/state",
		"GET https://dns.googleapis.com/dns/v1/projects/demo/managedZones",
		"POST " + root + "regions/us-central1/targetPools/api/addHealthCheck",
	} {
		cloud := &gcptest.Server{Fallback: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })}
		cloud.SetLag(everything, 0) // This takes back only the APIs that lag.
		method, url, _ := strings.Cut(request, " ")
		equal(t, request, send(cloud.Client(), method, url, "not=json").body, "not=json")
		cloud.FallbackLast = true
		equal(t, request+" reaches a Fallback that comes last", send(cloud.Client(), method, url, "not=json").body == "not=json", false)
	}
}

func TestThePathMayBeginWithTheHost(t *testing.T) {
	cloud, _ := withBucket(t)
	for path, want := range map[string]string{
		"oauth2.googleapis.com/tokeninfo?access_token=any":     "tester@example.com",
		"storage.googleapis.com/storage/v1/b/state/o/a%2Fb":    "No such object: state/a/b",
		"dns.googleapis.com/dns/v1/projects/demo/managedZones": "dns#managedZonesListResponse",
	} {
		contains(t, get(cloud, "http://127.0.0.1/"+path).body, want)
	}
}
