package ratelimit

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// A subjectID stands for one method on one subject. It is a digest because it
// goes into the shared store, and a subject may be made from a credential.
type subjectID string

// An identity says what a request is, as gates and queues tell requests apart.
// It works each part out once, and only if that is needed.
type identity struct {
	namer  fmt.Stringer
	caller Caller

	methodName, userName string
	subjectID            subjectID
}

func (r *identity) method() string {
	if r.methodName == "" && r.namer != nil {
		r.methodName = r.namer.String()
	}
	r.methodName = cmp.Or(r.methodName, "(unnamed)")
	return r.methodName
}

func (r *identity) user() string {
	if r.userName == "" && r.caller != nil {
		r.userName = digest(r.caller.User())
	}
	return r.userName
}

func (r *identity) subject() subjectID {
	if r.subjectID == "" {
		var subject string
		if r.caller != nil {
			subject = r.caller.Subject()
		}
		r.subjectID = subjectID(digest(r.method() + "\n" + subject))
	}
	return r.subjectID
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
