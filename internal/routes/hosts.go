package routes

import (
	"slices"
	"strings"
)

// Google's domains that serve something other than its APIs.
var (
	// userCodeDomains run the user's own code, which may do anything on any method.
	userCodeDomains = []string{
		"run.app", "cloudfunctions.net", "appspot.com", "script.google.com", "web.app", "firebaseapp.com", "hosted.app",
	}
	// userAPIDomains are API Gateway's and Cloud Endpoints'. The code is the user's
	// too, but it may follow Google's conventions for operations.
	userAPIDomains = []string{"gateway.dev", "cloud.goog"}
	// userDataDomains store the user's own JSON.
	userDataDomains = []string{"firebaseio.com", "firebasedatabase.app"}
	// downloadDomains serve images, packages and objects.
	downloadDomains = []string{"pkg.dev", "gcr.io", "storage.cloud.google.com"}
)

// isUnder reports whether a host is one of the domains, or below one.
func isUnder(hostname string, domains []string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool {
		labels, ok := strings.CutSuffix(hostname, domain)
		return ok && (labels == "" || labels[len(labels)-1] == '.')
	})
}
