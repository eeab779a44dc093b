package gcptest

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

const (
	// policySuffix follows the owner's name in that of its policy.
	policySuffix = "/iamPolicy"
	// firstEtag is the etag of a policy that was never set.
	firstEtag = "ACAB"
)

var policyKind = &kind{defaults: `{"version":1}`}

func initPolicy(r *resource) {
	// Nine digits are the same in every alphabet of base64, and need no padding.
	r.doc.set("etag", fmt.Appendf(nil, "%09d", r.id%1e9))
}

func getPolicy(s *Server, c *call) reply {
	r := s.store.byName[c.Resource+policySuffix]
	for r != nil && !c.sees(r) {
		r = r.earlier
	}
	if r == nil {
		return c.ok(encode(document{"etag": encode(firstEtag)}))
	}
	return getResource(s, c, r)
}

func setPolicy(s *Server, c *call) reply {
	named := *c
	named.kind, named.Resource = policyKind, c.Resource+policySuffix
	wanted, old := c.doc.child("policy"), s.store.byName[named.Resource]
	current := document{"etag": encode(firstEtag)}
	if old != nil {
		current = old.doc
	}
	if field[document](c.doc, "policy") == nil {
		return fail(http.StatusBadRequest, "badRequest", "Request contains an invalid argument.")
	}
	if etag := wanted.text("etag"); etag != "" && etag != current.text("etag") {
		return refuse("ABORTED", "aborted", "There were concurrent policy changes. "+
			"Please retry the whole read-modify-write with exponential backoff.")
	}
	if email := s.unknownAccount(c, wanted, current); email != "" {
		return fail(http.StatusBadRequest, "badRequest", "Service account %s does not exist.", email)
	}
	if c.sees(old) {
		old.earlier = nil
	}
	r := s.newResource(&named, wanted)
	r.earlier = old
	s.putLagging(c, r)
	return getResource(s, c, r)
}

// googleAccount matches the members that Google makes itself, and that the fake
// therefore takes on trust: service agents, default accounts and GKE's identities.
var googleAccount = regexp.MustCompile(`^service-[a-z-]*\d+@|@gcp-sa-|@[a-z]+\.gserviceaccount\.com$|\.svc\.id\.goog\[`)

// unknownAccount returns an account that the wanted policy adds, and that the call
// cannot see. A member may stay in a policy after its account is deleted.
func (s *Server) unknownAccount(c *call, wanted, current document) string {
	present := map[string]bool{}
	for _, email := range accountsIn(current) {
		present[email] = true
	}
	for _, email := range accountsIn(wanted) {
		account := s.account(email)
		if !present[email] && !c.sees(account) && (account != nil || !googleAccount.MatchString(email)) {
			return email
		}
	}
	return ""
}

func accountsIn(policy document) (emails []string) {
	type binding struct{ Members []string }
	for _, b := range field[[]binding](policy, "bindings") {
		for _, member := range b.Members {
			if email, ok := strings.CutPrefix(member, "serviceAccount:"); ok {
				emails = append(emails, email)
			}
		}
	}
	return emails
}
