package gcptest

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	imageCollection = "images"
	// imageVersion ends the name of the newest image in each public family.
	imageVersion = "-v20260101"
)

// An imageProject is one of Google's projects of public images.
type imageProject struct {
	// prefix begins the name of each family and image. A get finds any that has it.
	prefix string
	// families are those that a list shows.
	families wordList
	sizeGB   int
}

var imageProjects = map[string]imageProject{
	"almalinux-cloud":     {"almalinux-", "almalinux-9", 20},
	"centos-cloud":        {"centos-", "centos-stream-9", 20},
	"cos-cloud":           {"cos-", "cos-beta cos-dev cos-stable", 10},
	"debian-cloud":        {"debian-", "debian-11 debian-12 debian-12-arm64 debian-13", 10},
	"fedora-coreos-cloud": {"fedora-coreos-", "fedora-coreos-stable", 10},
	"opensuse-cloud":      {"opensuse-", "opensuse-leap", 10},
	"rhel-cloud":          {"rhel-", "rhel-8 rhel-9", 20},
	"rocky-linux-cloud":   {"rocky-linux-", "rocky-linux-8 rocky-linux-9", 20},
	"suse-cloud":          {"sles-", "sles-15", 10},
	"ubuntu-os-cloud":     {"ubuntu-", "ubuntu-2204-lts ubuntu-2404-lts-amd64 ubuntu-minimal-2204-lts", 10},
	"ubuntu-os-pro-cloud": {"ubuntu-", "ubuntu-pro-2204-lts", 10},
	"windows-cloud":       {"windows-", "windows-2019 windows-2022 windows-2025", 50},
	"windows-sql-cloud":   {"sql-", "sql-std-2022-win-2022", 50},
}

// versioned tells an image's name from a family's, by its date or its build number.
// Terraform tries a short name as an image first, and then as a family.
var versioned = regexp.MustCompile(`-v\d{8}|(-\d+){4}`)

// publicImage returns one of Google's images, which no store holds, or nil.
func publicImage(project, name string) *resource {
	p, public := imageProjects[project]
	if !public || !strings.HasPrefix(name, p.prefix) || !versioned.MatchString(name) {
		return nil
	}
	doc := document{"name": encode(name), "diskSizeGb": encode(strconv.Itoa(p.sizeGB))}
	doc.fill(`{"sourceType":"RAW","creationTimestamp":"2026-01-01T00:00:00.000Z"}`)
	if family, newest := strings.CutSuffix(name, imageVersion); newest {
		doc.set("family", family)
	}
	return &resource{
		name: "projects/" + project + "/global/images/" + name, kind: computeKinds[imageCollection],
		project: project, location: "global", id: placeID(name), doc: doc, resting: imageStates.ready,
	}
}

func publicImages(project string) (images []*resource) {
	for family := range strings.FieldsSeq(string(imageProjects[project].families)) {
		images = append(images, publicImage(project, family+imageVersion))
	}
	slices.SortFunc(images, func(a, b *resource) int { return cmp.Compare(a.name, b.name) })
	return images
}

// newestImage returns the image that a family stands for, or nil.
func (s *Server) newestImage(project, family string) (newest *resource) {
	for _, image := range s.store.list("projects/"+project, computeKinds[imageCollection]) {
		current := cmp.Or(image.doc.child("deprecated").text("state"), "ACTIVE") == "ACTIVE"
		if image.doc.text("family") == family && current && image.status() == imageStates.ready && (newest == nil || image.id > newest.id) {
			newest = image
		}
	}
	if newest != nil || versioned.MatchString(family) {
		return newest
	}
	return publicImage(project, family+imageVersion)
}

// imageAt returns the image that a reference from a project stands for, or nil.
func (s *Server) imageAt(project, ref string) *resource {
	name := fullName(project, ref, "global", imageCollection)
	owner := after(strings.Split(name, "/"), "projects")
	switch path.Base(path.Dir(name)) {
	case "family", "imageFamilyViews":
		return s.newestImage(owner, path.Base(name))
	case imageCollection:
		return cmp.Or(s.store.byName[name], publicImage(owner, path.Base(name)))
	}
	return nil
}

func getFromFamily(s *Server, c *call) reply {
	image := s.newestImage(c.Project, c.id)
	if image == nil {
		return c.notFound(c.parent + "/images/family/" + c.id)
	}
	return getResource(s, c, image)
}

func getFamilyView(s *Server, c *call) reply {
	image := s.newestImage(c.Project, c.id)
	if image == nil {
		return c.notFound(c.parent + "/imageFamilyViews/" + c.id)
	}
	return c.ok(encode(document{"image": encode(s.show(c, image))}))
}
