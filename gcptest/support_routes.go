package gcptest

import (
	"net/http"
	"net/url"
	"path"
	"strings"
)

// A supportRoute is one method of Cloud Storage or Cloud DNS, which a tool calls
// beside the APIs that it is there to change.
type supportRoute struct {
	kind   *kind
	verb   string
	method string
	// pattern is the whole path, escaped. A * is one segment.
	pattern string
	handle  handler
}

var supportRoutes = []supportRoute{
	{bucketKind, "insert", http.MethodPost, "/storage/v1/b", insertBucket},
	{bucketKind, "list", http.MethodGet, "/storage/v1/b", listBuckets},
	{bucketKind, "get", http.MethodGet, "/storage/v1/b/*", inBucket(existing(getResource))},
	{bucketKind, "patch", http.MethodPatch, "/storage/v1/b/*", inBucket(existing(patchBucket))},
	{bucketKind, "listAnywhereCaches", http.MethodGet, "/storage/v1/b/*/anywhereCaches", inBucket(listAnywhereCaches)},
	{bucketKind, "delete", http.MethodDelete, "/storage/v1/b/*", inBucket(existing(deleteBucket))},
	{bucketKind, "getIamPolicy", http.MethodGet, "/storage/v1/b/*/iam", inBucket(getPolicy)},
	{bucketKind, "setIamPolicy", http.MethodPut, "/storage/v1/b/*/iam", inBucket(setBucketPolicy)},

	{objectKind, "insert", http.MethodPost, "/upload/storage/v1/b/*/o", inBucket(insertObject)},
	{objectKind, "list", http.MethodGet, "/storage/v1/b/*/o", inBucket(listObjects)},
	{objectKind, "get", http.MethodGet, "/storage/v1/b/*/o/*", inBucket(knownObject(getObject))},
	{objectKind, "get", http.MethodGet, "/download/storage/v1/b/*/o/*", inBucket(knownObject(getObject))},
	{objectKind, "delete", http.MethodDelete, "/storage/v1/b/*/o/*", inBucket(knownObject(deleteWithNoContent))},

	{dnsZoneKind, "create", http.MethodPost, "/dns/v1/projects/*/managedZones", createDNSZone},
	{dnsZoneKind, "list", http.MethodGet, "/dns/v1/projects/*/managedZones", listDNSZones},
	{dnsZoneKind, "get", http.MethodGet, "/dns/v1/projects/*/managedZones/*", inDNSZone(getResource)},
	{dnsZoneKind, "delete", http.MethodDelete, "/dns/v1/projects/*/managedZones/*", inDNSZone(deleteDNSZone)},
	{recordKind, "list", http.MethodGet, "/dns/v1/projects/*/managedZones/*/rrsets", inDNSZone(listRecords)},
	{dnsChangeKind, "create", http.MethodPost, "/dns/v1/projects/*/managedZones/*/changes", inDNSZone(createDNSChange)},
	{dnsChangeKind, "get", http.MethodGet, "/dns/v1/projects/*/managedZones/*/changes/*", inDNSZone(getDNSChange)},
}

// routeSupport points the call at a token endpoint or at one of supportRoutes, and
// reports whether it did. A Fallback that does not come last keeps these APIs, which is how
// a test answers them in its own way.
func (s *Server) routeSupport(c *call) bool {
	if !s.servesAll() {
		return false
	}
	if c.Service == Compute {
		routeRarerCompute(c)
		return false // Compute's calls have more to be resolved.
	}
	if c.Service == SQL {
		s.routeSQLPart(c)
		return false // So have Cloud SQL's.
	}
	if s.routeKnative(c) || s.routeConnection(c) {
		return true
	}
	escaped := c.escapedPath()
	if routeOAuth(c, escaped) {
		return true
	}
	for _, route := range supportRoutes {
		if route.method != c.Method || !c.guessed && c.Service != route.kind.service {
			continue
		}
		if matched, _ := path.Match(route.pattern, strings.TrimSuffix(escaped, "/")); !matched {
			continue
		}
		c.Service, c.version, c.Location = route.kind.service, "v1", "global"
		_, rest, _ := strings.Cut(escaped, "/v1/")
		segments := strings.Split(rest, "/")
		for i, segment := range segments {
			segments[i], _ = url.PathUnescape(segment) // EscapedPath is always valid.
		}
		if route.kind.service == storage {
			s.aimAtStorage(c, route, segments)
		} else {
			s.aimAtDNS(c, route, segments)
		}
		return true
	}
	return false
}

// escapedPath returns the call's path as it was sent, less any API's host that begins it.
func (c *call) escapedPath() string {
	whole := c.URL.EscapedPath()
	if first, rest, _ := strings.Cut(strings.TrimPrefix(whole, "/"), "/"); serviceOfHost(first) != "" {
		return "/" + rest
	}
	return whole
}

// segment returns one segment of a path, or "" if the path is too short.
func segment(p []string, i int) string {
	if i >= len(p) {
		return ""
	}
	return p[i]
}

func deleteWithNoContent(s *Server, c *call, r *resource) reply {
	deleteAtOnce(s, c, r)
	return reply{status: http.StatusNoContent}
}
