// Package apiurl reads what the URL of a Google API call says about the call:
// its service, project, location and version prefix. The functions that run on
// every call do not allocate.
package apiurl

import (
	"net/url"
	"strings"
)

const googleDomain = ".googleapis.com"

// Service names the API that u addresses, such as "compute". When neither the
// host nor the path tells, as with an emulator, it returns the host and false.
func Service(u *url.URL) (name string, known bool) {
	if name, ok := strings.CutSuffix(u.Host, googleDomain); ok && !isShared(name) && isPlain(name) {
		return name, true
	}
	labels, google := strings.CutSuffix(hostname(u), googleDomain)
	if google {
		if name = serviceInHost(labels); !isShared(name) {
			return name, true
		}
	}
	first, _ := Next(TrimUpload(u.Path))
	if before, _, _ := SplitVersion(u.Path); !google && before != "" {
		first = before[strings.LastIndexByte(before, '/')+1:] // after a gateway's own prefix
	}
	switch first {
	case "sql":
		return "sqladmin", true
	case "compute", "storage", "dns", "bigquery", "drive", "deploymentmanager", "replicapoolupdater":
		return first, true
	}
	if google && first != "" && !isVersion(first) {
		return first, true
	}
	return u.Host, false
}

// IsGoogle reports whether u is an HTTPS URL under googleapis.com on the usual port.
func IsGoogle(u *url.URL) bool {
	port := u.Port()
	return u.Scheme == "https" && u.User == nil && (port == "" || port == "443") &&
		!strings.HasPrefix(u.Host, "[") && strings.HasSuffix(hostname(u), googleDomain)
}

// isShared reports whether a host under googleapis.com serves many APIs.
func isShared(label string) bool {
	return label == "www" || label == "private" || label == "restricted"
}

func isPlain(label string) bool {
	for i := range len(label) {
		if c := label[i]; c < 'a' || c > 'z' {
			return false
		}
	}
	return true
}

func hostname(u *url.URL) string {
	host := u.Host
	if i := strings.IndexByte(host, ':'); i >= 0 {
		host = host[:i]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// serviceInHost reads SVC, SVC.mtls, SVC.LOC.rep, LOC-SVC and, for Private
// Service Connect, SVC-ENDPOINT.p.
func serviceInHost(labels string) string {
	first, rest, _ := strings.Cut(labels, ".")
	switch rest {
	case "p":
		first, _, _ = strings.Cut(first, "-")
		return first
	case "storage": // BUCKET.storage
		return rest
	}
	return first[strings.LastIndexByte(first, '-')+1:]
}
