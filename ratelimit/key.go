package ratelimit

import (
	"cmp"
	"strconv"
)

// Class is the kind of request that a quota counts. The zero Class matches
// either kind in [WithRate].
type Class uint8

// The classes that Google counts apart. A poll of an operation is a Read.
const (
	Read Class = iota + 1
	Write
)

// String returns "read", "write", or "*" for the zero Class.
func (c Class) String() string {
	switch c {
	case 0:
		return "*"
	case Read:
		return "read"
	case Write:
		return "write"
	}
	return "class" + strconv.Itoa(int(c))
}

// A Key names a bucket: the requests that Google counts together.
type Key struct {
	// Service is the API's short name, such as "compute".
	Service string
	// Project is the project that is charged, or "" if the call names none.
	Project string
	// Region is "global" or a region, such as "us-central1". A zone counts
	// toward its region.
	Region string
	Class  Class
}

// String returns the key as "compute/my-project/us-central1/read", with "*"
// for an empty field.
func (k Key) String() string {
	return cmp.Or(k.Service, "*") + "/" + cmp.Or(k.Project, "*") + "/" + cmp.Or(k.Region, "*") + "/" + k.Class.String()
}

// matches reports whether k, read as a pattern, covers the bucket b.
func (k Key) matches(b Key) bool {
	return (k.Service == "" || k.Service == b.Service) &&
		(k.Project == "" || k.Project == b.Project) &&
		(k.Region == "" || k.Region == b.Region) &&
		(k.Class == 0 || k.Class == b.Class)
}

// specificity ranks patterns by how many fields they set. Ties go to the
// project, then the service, the region and the class.
func (k Key) specificity() int {
	fields, rank := 0, 0
	for _, set := range [...]bool{k.Project != "", k.Service != "", k.Region != "", k.Class != 0} {
		rank <<= 1
		if set {
			fields++
			rank++
		}
	}
	return fields<<4 | rank
}
