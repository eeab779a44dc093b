package gcptest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	storage Service = "storage"

	// bucketParent stands where a project would, since a bucket's name is global.
	bucketParent = "projects/_"
)

var bucketKind = &kind{
	service: storage, collection: "buckets", parts: []*kind{objectKind, policyKind},
	defaults: `{"kind":"storage#bucket","location":"US","storageClass":"STANDARD","metageneration":"1"}`,
}

var validBucketName = regexp.MustCompile(`^[a-z0-9][-_.a-z0-9]{1,220}[a-z0-9]$`)

func bucketName(id string) string { return bucketParent + "/buckets/" + id }

// aimAtStorage fills in what the call is about, given its path from "b" on.
func (s *Server) aimAtStorage(c *call, route supportRoute, p []string) {
	id := segment(p, 1)
	c.parent, c.Project = bucketParent, s.projectID(c.query.Get("project"))
	if bucket := s.store.byName[bucketName(id)]; bucket != nil {
		c.Project = bucket.project
	}
	switch {
	case route.kind == objectKind:
		c.parent, id = bucketName(id), segment(p, 3)
		if route.verb == "insert" {
			c.doc, c.body, c.malformed = parseUpload(c)
			id = cmp.Or(c.query.Get("name"), c.doc.text("name"))
		}
		id = url.PathEscape(id) // An object's name may hold slashes.
	case route.verb == "insert":
		id = c.doc.text("name")
	}
	c.target(route.kind, id, route.verb, route.handle)
}

// inBucket guards a method of a bucket or of its objects.
func inBucket(h handler) handler {
	return func(s *Server, c *call) reply {
		name := c.Resource
		if c.kind == objectKind {
			name = c.parent
		}
		if s.store.byName[name] == nil {
			return fail(http.StatusNotFound, "notFound", "The specified bucket does not exist.")
		}
		return h(s, c)
	}
}

func needsProject() reply {
	return fail(http.StatusBadRequest, "required", "Required parameter: project")
}

func insertBucket(s *Server, c *call) reply {
	switch {
	case c.Project == "":
		return needsProject()
	case !validBucketName.MatchString(c.id):
		return fail(http.StatusBadRequest, "invalid", "Invalid bucket name: '%s'", c.id)
	case s.store.byName[c.Resource] != nil:
		return fail(http.StatusConflict, "conflict", "Your previous request to create the named bucket succeeded and you already own it.")
	}
	d := c.doc
	d.fill(bucketKind.defaults)
	d.set("id", c.id)
	d.set("selfLink", "https://www.googleapis.com/storage/v1/b/"+c.id)
	d.set("projectNumber", s.projectNumber(c.Project))
	d.set("location", strings.ToUpper(d.text("location")))
	d.set("timeCreated", s.stamp(c.Time))
	d.set("updated", s.stamp(c.Time))
	setUniformAccess(d, d.child("iamConfiguration"))
	return getResource(s, c, s.putAtOnce(c, d))
}

// uniformAccessNames are the old name and the new one of a setting that Google shows under both.
var uniformAccessNames = []string{"bucketPolicyOnly", "uniformBucketLevelAccess"}

// setUniformAccess gives a bucket the setting that an iamConfiguration asks for.
func setUniformAccess(bucket, asked document) {
	uniform := slices.ContainsFunc(uniformAccessNames, func(name string) bool { return field[bool](asked.child(name), "enabled") })
	for _, name := range uniformAccessNames {
		bucket.setAt("iamConfiguration."+name, fmt.Appendf(nil, `{"enabled":%t}`, uniform))
	}
	bucket.fillInner(innerDefaults{"iamConfiguration": `{"publicAccessPrevention":"inherited"}`})
}

func patchBucket(s *Server, c *call, r *resource) reply {
	generation := r.doc.text("metageneration")
	if cmp.Or(c.query.Get("ifMetagenerationMatch"), generation) != generation {
		return conditionNotMet()
	}
	before := maps.Clone(r.doc)
	r.doc.merge(c.doc)
	r.doc.copyFrom(before, "kind", "id", "name", "selfLink", "projectNumber", "location", "timeCreated")
	if asked := c.doc.child("iamConfiguration"); asked.hasAny(func(key string) bool { return slices.Contains(uniformAccessNames, key) }) {
		setUniformAccess(r.doc, asked)
	}
	number, _ := strconv.Atoi(generation)
	r.doc.set("metageneration", strconv.Itoa(number+1))
	r.doc.set("updated", s.stamp(c.Time))
	s.record(c)
	return getResource(s, c, r)
}

// listAnywhereCaches finds none, since the fake makes none. Terraform asks before it deletes a bucket.
func listAnywhereCaches(_ *Server, c *call) reply {
	return c.list("storage#anywhereCaches", "items", nil, "")
}

// putAtOnce stores the resource that c names, for a create that needs no operation.
func (s *Server) putAtOnce(c *call, d document) *resource {
	r := &resource{name: c.Resource, kind: c.kind, project: c.Project, location: c.Location, id: s.nextID(), doc: d}
	s.store.put(r)
	s.record(c)
	return r
}

func listBuckets(s *Server, c *call) reply {
	if c.Project == "" {
		return needsProject()
	}
	items, next := c.page(s.store.list("projects/"+c.Project, bucketKind), func(r *resource) bool {
		return strings.HasPrefix(r.doc.text("name"), c.query.Get("prefix"))
	})
	return c.list("storage#buckets", "items", s.showAll(c, items), next)
}

func deleteBucket(s *Server, c *call, r *resource) reply {
	if len(s.store.list(r.name, objectKind)) > 0 {
		return fail(http.StatusConflict, "conflict", "The bucket you tried to delete is not empty.")
	}
	return deleteWithNoContent(s, c, r)
}

// setBucketPolicy differs from other APIs' in two ways: the body is the policy
// itself, and a stale etag gets 412.
func setBucketPolicy(s *Server, c *call) reply {
	c.doc = document{"policy": encode(c.doc)}
	rep := setPolicy(s, c)
	if rep.status == http.StatusConflict {
		return conditionNotMet()
	}
	return rep
}

func conditionNotMet() reply {
	return fail(http.StatusPreconditionFailed, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")
}
