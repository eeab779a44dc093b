package apicall

import (
	"maps"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

func isMaskParam(name string) bool { return name == "fields" || name == "$fields" }

func isMaskHeader(name string, _ []string) bool { return strings.EqualFold(name, "X-Goog-FieldMask") }

// Masked reports whether the request asks for only some fields of its answer.
func (d *Description) Masked() bool {
	for name, values := range d.Header {
		if isMaskHeader(name, values) && len(values) > 0 && values[0] != "" {
			return true
		}
	}
	return strings.Contains(d.URL.RawQuery, "fields") && apiurl.Filter(d.URL.RawQuery, isMaskParam) != ""
}

// Unmask removes the field mask. Like SetQuery, it leaves the caller's URL and
// headers as they were.
func (d *Description) Unmask() {
	d.SetQuery(apiurl.Filter(d.URL.RawQuery, func(name string) bool { return !isMaskParam(name) }))
	d.Header = maps.Clone(d.Header)
	maps.DeleteFunc(d.Header, isMaskHeader)
}

// SetQuery replaces the query, on a copy of the URL.
func (d *Description) SetQuery(query string) {
	u := *d.URL
	u.RawQuery = query
	d.URL = &u
}
