package httpadapter

import (
	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/engine"
)

// Prepare changes the description, and then makes a copy of the request match it.
func (c *call) Prepare(s *engine.Settings) {
	c.prepared = true
	mayWait := s.MayWaitFor(&c.Description)
	c.waits = mayWait && s.Mode == engine.Wait
	if mayWait && c.Masked() {
		c.Unmask() // a mask could hide the operation's failure, or that it is one
	}
	if c.Route.QueryKey {
		c.Keyed = c.ensureRequestID(s)
	}
	mayBeJoined := !s.NoJoining && (c.Route.Starts || c.Route.QueryKey)
	keepsBody := hasBody(c.req) && c.req.GetBody == nil && c.req.ContentLength <= maxReplay && (!s.NoResending || mayBeJoined)
	// Some bases add credentials to the request that they are given, as Google's API
	// key transport does. The description must stay true to the caller's, to match its repeat.
	copies := !s.NoJoining && !c.Route.Read
	if c.URL == c.req.URL && !keepsBody && !copies {
		return
	}
	req := *c.req
	req.URL, req.Header = c.URL, c.Header
	if copies {
		own := *c.URL
		req.URL, req.Header = &own, req.Header.Clone()
	}
	if keepsBody {
		c.replay = newReplay(req.Body, req.ContentLength)
		c.GetBody, req.GetBody = c.replay.look, c.replay.open
		req.Body, _ = c.replay.open()
	}
	c.req = &req
}

// ensureRequestID adds a requestId unless the caller gave one, and reports
// whether the query then has one that deduplicates.
func (c *call) ensureRequestID(s *engine.Settings) bool {
	query := c.URL.RawQuery
	// A chunk of a resumable upload belongs to the request that began it.
	if _, chunk := apiurl.Param(query, "upload_id"); chunk {
		return false
	}
	for _, name := range [...]string{"requestId", "request_id"} {
		if id, given := apiurl.Param(query, name); given {
			return apicall.IsRequestID(id)
		}
	}
	if s.NoRequestIDs {
		return false
	}
	id := c.NewRequestID()
	if id != "" {
		c.SetQuery(apiurl.Join(query, "requestId="+id))
	}
	return id != ""
}
