package gcptest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
)

var keyKind = &kind{
	service: iam, collection: "keys",
	enums: map[string]enum{
		"keyAlgorithm": {"KEY_ALG_RSA_1024", "KEY_ALG_RSA_2048"},
		"keyOrigin":    {"USER_PROVIDED", "GOOGLE_PROVIDED"},
		"keyType":      {"USER_MANAGED", "SYSTEM_MANAGED"},
	},
	defaults: `{"keyAlgorithm":"KEY_ALG_RSA_2048","keyOrigin":"GOOGLE_PROVIDED","keyType":"USER_MANAGED",` +
		`"validBeforeTime":"9999-12-31T23:59:59Z"}`,
}

var privateKeyTypes = enum{"TYPE_PKCS12_FILE", "TYPE_GOOGLE_CREDENTIALS_FILE"}

// A credentialsFile is what a new key's privateKeyData holds.
type credentialsFile struct {
	Type     string `json:"type"`
	Project  string `json:"project_id"`
	KeyID    string `json:"private_key_id"`
	Key      string `json:"private_key"`
	Email    string `json:"client_email"`
	ClientID string `json:"client_id"`
}

func (s *Server) initKey(c *call, r *resource) {
	r.doc.set("name", r.name)
	r.doc.set("validAfterTime", s.stamp(c.Time))
}

func createKey(s *Server, c *call) reply {
	account, doc := s.store.byName[c.parent], document{}
	sum := sha256.Sum256(fmt.Append(nil, s.nextID()))
	id := hex.EncodeToString(sum[:20])
	doc.copyFrom(c.doc, "keyAlgorithm")
	named := *c
	named.target(keyKind, id, c.verb, nil)
	r := s.newResource(&named, doc)
	s.putLagging(c, r)

	// Only this answer holds the private part.
	d := s.show(c, r)
	d["privateKeyType"] = privateKeyTypes.value("TYPE_GOOGLE_CREDENTIALS_FILE", c.intEnums())
	d.set("privateKeyData", encode(credentialsFile{
		Type: "service_account", Project: account.project, KeyID: id, Key: "gcptest makes no real keys",
		Email: account.doc.text("email"), ClientID: account.doc.text("uniqueId"),
	}))
	return c.ok(encode(d))
}

// knownKey makes a handler of a function that needs the call's key.
func knownKey(f func(*Server, *call, *resource) reply) handler {
	return func(s *Server, c *call) reply {
		r := s.store.byName[c.Resource]
		if !c.sees(r) {
			return fail(http.StatusNotFound, "notFound", "Service account key %s does not exist.", c.id)
		}
		return f(s, c, r)
	}
}
