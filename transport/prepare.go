package transport

import (
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/wire"
)

const fieldMaskHeader = "X-Goog-Fieldmask"

// prepare makes the changes that hold for every attempt, on a copy of the request.
func (c *call) prepare() {
	query, header := c.req.URL.RawQuery, c.req.Header
	if c.route.Starts && c.settings.mode != resendOnly && (!c.route.Workload || c.settings.watcher.Workloads) {
		// A mask could hide the operation's failure, or that it is one.
		if strings.Contains(query, "fields") {
			query = apiurl.Filter(query, func(name string) bool { return name != "fields" && name != "$fields" })
		}
		for name := range c.req.Header {
			if strings.EqualFold(name, fieldMaskHeader) {
				header = maps.Clone(header)
				delete(header, name)
			}
		}
	}
	if c.route.QueryKey {
		query = c.withRequestID(query)
	}
	if query == c.req.URL.RawQuery && len(header) == len(c.req.Header) {
		return
	}
	req, u := *c.req, *c.req.URL
	u.RawQuery = query
	req.URL, req.Header = &u, header
	c.req = &req
}

func (c *call) withRequestID(query string) string {
	// A chunk of a resumable upload belongs to the request that began it.
	if _, chunk := apiurl.Param(query, "upload_id"); chunk {
		return query
	}
	for _, name := range [...]string{"requestId", "request_id"} {
		if id, given := apiurl.Param(query, name); given {
			c.keyed = isRequestID(id)
			return query
		}
	}
	if c.settings.noRequestID {
		return query
	}
	id, err := uuid.NewRandom()
	if err != nil {
		return query
	}
	c.keyed = true
	return apiurl.Join(query, "requestId="+id.String())
}

// isRequestID rules out the values that Google does not deduplicate on.
func isRequestID(id string) bool { return strings.Trim(id, "0-") != "" }

// isRepeatable reports whether the call does no harm if it is applied twice.
func (c *call) isRepeatable(req *http.Request) bool {
	return c.route.Read || c.keyed || c.route.BodyKey && isRequestID(wire.RequestObject(req).Text("requestId"))
}

// keyLifetime returns how long Google can be trusted to remember the call's key.
// Most methods promise an hour. BigQuery, whose key is in the body, promises 15 minutes.
func (c *call) keyLifetime() time.Duration {
	if c.keyed {
		return 50 * time.Minute
	}
	return 10 * time.Minute
}
