package apiurl

import (
	"net/url"
	"strings"
)

// These functions work on the raw query, because url.Values reorders it and
// drops any pair with a semicolon, such as "$alt=json;enum-encoding=int".

// Param returns the first value of a query parameter.
func Param(query, name string) (value string, ok bool) {
	for query != "" {
		var pair string
		pair, query, _ = strings.Cut(query, "&")
		if key, value, _ := strings.Cut(pair, "="); unescape(key) == name {
			return unescape(value), true
		}
	}
	return "", false
}

// Filter returns the query with only the parameters whose name keep accepts.
func Filter(query string, keep func(name string) bool) string {
	var kept string
	for pair := range strings.SplitSeq(query, "&") {
		if key, _, _ := strings.Cut(pair, "="); pair != "" && keep(unescape(key)) {
			kept = Join(kept, pair)
		}
	}
	return kept
}

// Join joins two raw queries, either of which may be empty.
func Join(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "&" + b
}

func unescape(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	return s
}
