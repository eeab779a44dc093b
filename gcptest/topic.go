package gcptest

import "net/http"

var topicKind = &kind{service: pubSub, collection: "topics", parts: []*kind{policyKind}}

func createTopic(s *Server, c *call) reply {
	if s.store.byName[c.Resource] != nil {
		return fail(http.StatusConflict, "alreadyExists", "Resource already exists in the project (resource=%s).", c.id)
	}
	r := s.newResource(c, c.doc)
	s.store.put(r)
	s.record(c)
	return getResource(s, c, r)
}

// inTopic guards a method of a topic.
func inTopic(h handler) handler {
	return existing(func(s *Server, c *call, _ *resource) reply { return h(s, c) })
}
