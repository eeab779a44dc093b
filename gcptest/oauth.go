package gcptest

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
)

const (
	oauth  Service = "oauth2"
	openID Service = "openidconnect"

	// tokenPrefix begins an access token. The rest is its owner's email, so that a
	// renewed token is still the same user to a PerUser quota.
	tokenPrefix  = "gcptest."
	tokenSeconds = 3599
)

// oauthRoutes are the token endpoints, by path. The longer paths are those on www.googleapis.com.
var oauthRoutes = map[string]struct {
	action string
	handle handler
}{
	"/token":               {"tokens.create", createToken},
	"/oauth2/v4/token":     {"tokens.create", createToken},
	"/tokeninfo":           {"tokens.get", getToken},
	"/oauth2/v2/tokeninfo": {"tokens.get", getToken},
	"/oauth2/v3/tokeninfo": {"tokens.get", getToken},
	"/v1/userinfo":         {"userinfo.get", getUserInfo},
}

// routeOAuth points the call at a token endpoint, and reports whether it is for one.
func routeOAuth(c *call, path string) bool {
	route, ok := oauthRoutes[path]
	if !ok || !c.guessed && c.Service != oauth && c.Service != openID {
		return false
	}
	c.Service, c.Class, c.Action, c.handle = cmp.Or(c.hostService(), oauth), Read, route.action, route.handle
	c.malformed = nil // The body is a form.
	return true
}

// formValue returns a parameter from the call's form, or else from its query.
func (c *call) formValue(name string) string {
	form, _ := url.ParseQuery(string(c.body))
	return cmp.Or(form.Get(name), c.query.Get(name))
}

// oauthError is an error in the form of RFC 6749, and not in that of Google's APIs.
func oauthError(code, description string) reply {
	return reply{status: http.StatusBadRequest, body: encode(struct {
		Code        string `json:"error"`
		Description string `json:"error_description"`
	}{code, description})}
}

// createToken takes a service account's assertion or a user's refresh token, and verifies neither.
func createToken(_ *Server, c *call) reply {
	email := fakeUser
	switch grant := c.formValue("grant_type"); grant {
	case "refresh_token":
	case "urn:ietf:params:oauth:grant-type:jwt-bearer":
		email = issuerOf(c.formValue("assertion"))
		if email == "" {
			return oauthError("invalid_grant", "The assertion is not a JWT with an issuer.")
		}
	default:
		return oauthError("unsupported_grant_type", "Invalid grant_type: "+grant)
	}
	return c.ok(encode(struct {
		Token   string `json:"access_token"`
		Type    string `json:"token_type"`
		Seconds int    `json:"expires_in"`
	}{tokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(email)), "Bearer", tokenSeconds}))
}

func issuerOf(jwt string) string {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return ""
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	claims, _ := parseDocument(payload)
	return claims.text("iss")
}

// getToken describes any token, since the fake checks no credentials.
func getToken(_ *Server, c *call) reply {
	token := c.formValue("access_token")
	if token == "" {
		return oauthError("invalid_token", "Invalid Value")
	}
	d := document{}
	d.set("email", ownerOf(token))
	d.set("scope", "https://www.googleapis.com/auth/cloud-platform")
	// Only v2 sends a number as a number.
	if strings.Contains(c.URL.Path, "/v2/") {
		d.set("expires_in", tokenSeconds)
	} else {
		d.set("expires_in", string(encode(tokenSeconds)))
	}
	return c.ok(encode(d))
}

func getUserInfo(_ *Server, c *call) reply {
	email := ownerOf(strings.TrimPrefix(c.Header.Get("Authorization"), "Bearer "))
	return c.ok(encode(document{"sub": encode(numberOf(email)), "email": encode(email), "email_verified": encode(true)}))
}

// ownerOf returns the email that a token was issued to.
func ownerOf(token string) string {
	owner, ours := strings.CutPrefix(token, tokenPrefix)
	if !ours {
		return fakeUser
	}
	email, _ := base64.RawURLEncoding.DecodeString(owner)
	return string(email)
}
