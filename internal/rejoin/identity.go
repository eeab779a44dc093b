package rejoin

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

// A Digest stands for a part of a request, so that no body or credential is kept.
type Digest [sha256.Size]byte

// An Identity is what two calls have in common if they are the same call.
type Identity struct {
	Head Digest // the caller, the method and the URL
	Body Digest
}

// meaningful are the headers that say who calls or what is asked for. A retry layer
// changes others between tries, such as those for tracing and the attempt's number.
var meaningful = []string{
	"authorization", "proxy-authorization", "cookie", "x-goog-api-key", "x-goog-iam-authorization-token",
	"x-goog-iam-authority-selector", "x-goog-user-project", "x-goog-quota-user", "x-goog-api-version",
	"x-goog-request-params", "x-goog-fieldmask", "if-match", "if-none-match", "content-range",
}

// HeadOf returns the digest of a request without its body. The client stands
// for whatever adds credentials further down.
func HeadOf(client string, r *apicall.Request) Digest {
	// The order of parameters matters only among those of one name.
	params := strings.Split(r.URL.RawQuery, "&")
	slices.SortStableFunc(params, func(a, b string) int {
		a, _, _ = strings.Cut(a, "=")
		b, _, _ = strings.Cut(b, "=")
		return strings.Compare(a, b)
	})
	var headers []string
	for name, values := range r.Header {
		if name = strings.ToLower(name); slices.Contains(meaningful, name) {
			headers = append(headers, fmt.Sprintf("%s %q", name, values))
		}
	}
	slices.Sort(headers)
	where := []string{client, r.Verb, r.URL.Scheme, r.URL.User.String(), r.URL.Host, r.Host, r.URL.EscapedPath()}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", where, params, headers))
}

// BodyOf returns the digest of what write writes, and whether that was the whole body.
func BodyOf(write func(io.Writer) bool) (Digest, bool) {
	hash := sha256.New()
	whole := write(hash)
	return Digest(hash.Sum(nil)), whole
}
