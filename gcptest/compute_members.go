package gcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
)

// The members of a managed instance group answer as instances, but are kept in
// their group and not in the store. So they go when it does, and a test that counts
// Resources counts only what its code made.

// maxGroupSize is Google's largest managed instance group.
const maxGroupSize = 4000

const (
	groupCollection    = "instanceGroupManagers"
	instanceCollection = "instances"
)

// A member is an instance that a group made.
type member struct {
	*resource
	// template is the group's as it was when the instance was made.
	template string
}

// members brings a group to its target size, and returns its members. Call it
// before any change to the group, since a member keeps the template that it began with.
func (s *Server) members(group *resource) []*member {
	size := min(max(field[int](group.doc, "targetSize"), 0), maxGroupSize)
	if len(group.members) < size {
		s.grow(group, size)
	}
	group.members = group.members[:size]
	state := instanceStates.creating
	if group.status() == groupStates.ready {
		state = instanceStates.ready
	}
	for _, m := range group.members {
		if m.resting == instanceStates.creating || m.resting == instanceStates.ready {
			m.resting = state
		}
	}
	return group.members
}

// grow adds members under the first names that no group has taken.
func (s *Server) grow(group *resource, size int) {
	taken := map[string]bool{}
	for _, other := range s.groupsIn(group.project) {
		for _, m := range other.members {
			taken[m.name] = true
		}
	}
	zone := group.location
	if zone == regionOf(zone) {
		zone += zoneSuffixes[0]
	}
	base := cmp.Or(group.doc.text("baseInstanceName"), path.Base(group.name))
	for i := 0; len(group.members) < size; i++ {
		if name := fmt.Sprintf("projects/%s/zones/%s/instances/%s-%04d", group.project, zone, base, i); !taken[name] {
			m := &member{resource: &resource{name: name, kind: computeKinds[instanceCollection], project: group.project, location: zone}}
			s.rebuild(group, m)
			group.members = append(group.members, m)
		}
	}
}

// rebuild makes a member anew from its group's template.
func (s *Server) rebuild(group *resource, m *member) {
	m.id, m.resting, m.template, m.doc = s.nextID(), instanceStates.creating, templateOf(group), document{}
	if template := s.store.byName[s.withoutNumber(fullName(group.project, m.template, "global", "instanceTemplates"))]; template != nil {
		m.doc = template.doc.child("properties")
	}
	delete(m.doc, "disks") // A member has no disks.
	m.doc.fill(m.kind.defaults)
	m.doc.fillInner(m.kind.inner)
	m.doc.set("name", path.Base(m.name))
	if machine := m.doc.text("machineType"); machine != "" {
		m.doc.set("machineType", computeRoot+"v1/"+m.parent()+"/machineTypes/"+path.Base(machine))
	}
}

// groupsIn returns the groups whose members answer as instances. A node pool's do not.
func (s *Server) groupsIn(project string) []*resource {
	groups := s.store.list("projects/"+project, computeKinds[groupCollection])
	return slices.DeleteFunc(slices.Clone(groups), func(group *resource) bool { return group.side })
}

// findMember returns the member that the call names, and its group, if there is one.
func (s *Server) findMember(c *call) (*resource, *member) {
	if c.kind.collection != instanceCollection || s.store.byName[c.Resource] != nil {
		return nil, nil
	}
	for _, group := range s.groupsIn(c.Project) {
		for _, m := range s.members(group) {
			if m.name == c.Resource {
				return group, m
			}
		}
	}
	return nil, nil
}

// existingCompute is like existing, but finds a group's members and public images too.
func existingCompute(f func(*Server, *call, *resource) reply) handler {
	return func(s *Server, c *call) reply {
		if _, m := s.findMember(c); m != nil {
			return f(s, c, m.resource)
		}
		if c.Class == Read && c.kind.collection == imageCollection {
			if image := s.imageAt(c.Project, c.Resource); image != nil {
				return f(s, c, image)
			}
		}
		return existing(f)(s, c)
	}
}

// withMembers returns a collection in order of name. Instances include the members of groups,
// and images a public project's.
func (s *Server) withMembers(c *call, parent string) []*resource {
	all := s.store.list(parent, c.kind)
	if c.kind.collection == imageCollection && len(all) == 0 {
		return publicImages(c.Project)
	}
	if c.kind.collection != instanceCollection || len(s.groupsIn(c.Project)) == 0 {
		return all
	}
	all = slices.Clone(all)
	for _, group := range s.groupsIn(c.Project) {
		for _, m := range s.members(group) {
			if strings.HasPrefix(m.name, parent+"/") && s.store.byName[m.name] == nil {
				all = append(all, m.resource)
			}
		}
	}
	slices.SortFunc(all, func(a, b *resource) int { return cmp.Compare(a.name, b.name) })
	return all
}

// recreateInstances remakes the named members from the group's present template.
func recreateInstances(s *Server, c *call, group *resource) reply {
	named := map[string]bool{}
	for _, link := range field[[]string](c.doc, "instances") {
		named[path.Base(link)] = true
	}
	return s.start(c, change{operationType: c.verb, target: group, commit: func() {
		for _, m := range s.members(group) {
			if named[path.Base(m.name)] {
				s.rebuild(group, m)
			}
		}
	}})
}

func listManagedInstances(s *Server, c *call, group *resource) reply {
	type version struct {
		Template string `json:"instanceTemplate,omitempty"`
	}
	var items []json.RawMessage
	for _, m := range s.members(group) {
		action := "NONE"
		if m.status() == instanceStates.creating {
			action = "CREATING"
		}
		items = append(items, encode(struct {
			Name     string  `json:"name"`
			ID       uint64  `json:"id,string"`
			Instance string  `json:"instance"`
			Status   string  `json:"instanceStatus"`
			Action   string  `json:"currentAction"`
			Version  version `json:"version"`
		}{path.Base(m.name), m.id, c.link(m.name), m.status(), action, version{m.template}}))
	}
	return c.list("", "managedInstances", items, "")
}
