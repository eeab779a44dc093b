package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/routes/gen/discovery"
)

// A walker finds the places in the schemas of one document.
type walker struct {
	schemas map[string]discovery.Schema
	used    map[string]bool // by a method, at any depth
	places  []string
}

func (w *walker) use(name string) {
	if w.used[name] {
		return
	}
	w.used[name] = true
	for _, field := range w.schemas[name].Properties {
		w.use(elementOf(field).Schema)
	}
}

// walk visits the last schema of a trail, which is at path.
func (w *walker) walk(path string, trail []string) {
	for key, field := range w.schemas[trail[len(trail)-1]].Properties {
		at, element := path+"."+key, elementOf(field)
		switch {
		case field.Items != nil:
			at += ".[]"
		case field.Values != nil:
			at += ".*"
		}
		if carried.MatchString(key) {
			continue
		}
		if kind := w.kindOf(key, field); kind != "" {
			w.places = append(w.places, at+" "+kind)
		} else if !w.isResource(element.Schema) && !slices.Contains(trail, element.Schema) {
			w.walk(at, append(slices.Clip(trail), element.Schema))
		}
	}
}

// isResource reports whether a schema is that of a resource, whose errors are its
// own and outlast the operation. A document may hold those of other versions too,
// which no method uses.
func (w *walker) isResource(name string) bool {
	s := w.schemas[name]
	return s.Has("name") && (w.used[name] || s.Has("createTime") || s.Has("updateTime") || s.Has("startTime"))
}

var (
	// carried matches the keys of what an operation only carries: an echo of the
	// request, the user's data, and the state of something that has no name.
	carried = regexp.MustCompile(`^(request|conversationTurns|deployedIndex|liveMigrationSteps|quickSetupUpdates)$`)

	failureWord = regexp.MustCompile(`(?i)fail|error|^invalid\w*Count$`)
	// notACount matches a setting, a code, and a second measure of the same failures.
	notACount = regexp.MustCompile(`(?i)^max|code$|threshold|bytes`)
	// oneFailure matches the key of a single text or object that is a failure.
	oneFailure = regexp.MustCompile(`^(error|errorMessage|errorMsg|failureReason)$`)
)

// kindOf says how a field reports failures, or returns "" if it does not.
func (w *walker) kindOf(key string, field discovery.Field) string {
	element, named := elementOf(field), failureWord.MatchString(key)
	target := w.schemas[element.Schema]
	isStatus := len(target.Properties) == 3 && target.Has("code", "message", "details")
	many := field.Items != nil || field.Values != nil
	switch {
	case isStatus && !named:
		return "status"
	case !named, len(element.Enum) > 0:
		return ""
	case element.Type == "integer" || strings.HasSuffix(element.Format, "int64"):
		if notACount.MatchString(key) {
			return ""
		}
		return "count"
	case isStatus, many, oneFailure.MatchString(key):
		return "failure"
	}
	return ""
}
