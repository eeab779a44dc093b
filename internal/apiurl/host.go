package apiurl

import (
	"net/url"
	"slices"
	"strings"
)

const googleDomain = ".googleapis.com"

// universes are the domains under which a universe serves its APIs, apart from
// those under .goog. Only Google can register a name there, so any one may be a universe.
var universes = []string{googleDomain, ".s3nsapis.fr"}

// notUniverses are the names under .goog whose hosts are the users' own: Cloud
// Endpoints, Kubernetes clusters, databases and other people's pages.
var notUniverses = []string{"cloud", "gke", "sql", "sql-psa", "sql-psc", "alloydb", "alloydb-psc", "translate", "usercontent"}

// OnGoogleHost reports whether u's host is one of Google's API hosts, in any
// universe. That is no reason to send it credentials: see [IsGoogle].
func OnGoogleHost(u *url.URL) bool {
	_, ok := cutUniverse(Hostname(u))
	return ok
}

// IsGoogle reports whether u is an HTTPS URL under googleapis.com on the usual port.
func IsGoogle(u *url.URL) bool {
	port := u.Port()
	return u.Scheme == "https" && u.User == nil && (port == "" || port == "443") &&
		!strings.HasPrefix(u.Host, "[") && strings.HasSuffix(Hostname(u), googleDomain)
}

// Hostname returns u's host in the form in which hosts are compared: in lower
// case, with no port and no final dot.
func Hostname(u *url.URL) string { return lower(strings.TrimSuffix(u.Hostname(), ".")) }

// lower changes only ASCII letters. Unicode's rules would turn "İ" into "i",
// and so somebody else's domain into Google's.
func lower(host string) string {
	isUpper := func(c byte) bool { return 'A' <= c && c <= 'Z' }
	for i := range len(host) {
		if !isUpper(host[i]) {
			continue
		}
		lowered := []byte(host)
		for j, c := range lowered {
			if isUpper(c) {
				lowered[j] = c - 'A' + 'a'
			}
		}
		return string(lowered)
	}
	return host
}

// cutUniverse returns the labels that precede a universe's domain.
func cutUniverse(hostname string) (labels string, ok bool) {
	for _, domain := range universes {
		if labels, ok = strings.CutSuffix(hostname, domain); ok {
			return labels, true
		}
	}
	rest, ok := strings.CutSuffix(hostname, ".goog")
	if i := strings.LastIndexByte(rest, '.'); ok && i > 0 && !slices.Contains(notUniverses, rest[i+1:]) {
		return rest[:i], true
	}
	return "", false
}
