package proxy

import (
	"cmp"
	"slices"
	"strings"
)

// Env returns the variables, as NAME=VALUE, that send a child's HTTPS through
// the proxy. Plain HTTP, such as that to the metadata server, keeps its own way.
func (p *Proxy) Env(getenv func(string) string) []string {
	env := []string{"HTTPS_PROXY=" + p.url.String(), "https_proxy=" + p.url.String()}
	// An exemption for Google would take the child past the proxy unnoticed. The
	// Network still honours it on the way out.
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		entries := strings.FieldsFunc(getenv(name), func(r rune) bool { return r == ',' || r == ' ' })
		kept := slices.DeleteFunc(slices.Clone(entries), exemptsGoogle)
		if len(kept) < len(entries) {
			env = append(env, name+"="+strings.Join(kept, ","))
		}
		if slices.Contains(entries, "*") {
			// With the "*" gone, these would come into force.
			env = append(env, "HTTP_PROXY=", "http_proxy=", "ALL_PROXY=", "all_proxy=")
		}
	}
	return env
}

func exemptsGoogle(entry string) bool {
	domain, _, _ := strings.Cut(strings.ToLower(entry), ":")
	domain = strings.Trim(domain, "*.")
	return entry == "*" || domain == "com" || strings.HasSuffix("."+domain, ".googleapis.com")
}

// either reads a proxy variable in upper case or, failing that, in lower case.
func either(getenv func(string) string, name string) string {
	return cmp.Or(getenv(name), getenv(strings.ToLower(name)))
}
