package gcptest

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// A filter is a Compute list filter: comparisons that must all hold.
type filter []comparison

type comparison struct {
	path    []string
	pattern *regexp.Regexp
	negated bool
}

var (
	filterJoint = regexp.MustCompile(`\)\s*(?:AND\s*)?\(|\s+AND\s+`)
	filterTerm  = regexp.MustCompile(`^([\w.-]+)(?:\s*(!=|=)\s*|\s+(eq|ne)\s+)(?:"([^"]*)"|'([^']*)'|(\S+))$`)
)

// parseFilter refuses what it does not understand, since ignoring a filter would
// hand a teardown resources that it never asked for.
func parseFilter(text string) (filter, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	var f filter
	for _, term := range filterJoint.Split(text, -1) {
		term = strings.TrimLeft(term, "( ")
		for strings.HasSuffix(term, ")") && strings.Count(term, ")") > strings.Count(term, "(") {
			term = strings.TrimSpace(term[:len(term)-1])
		}
		m := filterTerm.FindStringSubmatch(term)
		if m == nil {
			return nil, fmt.Errorf("'%s': gcptest understands only =, !=, eq and ne, joined by AND", text)
		}
		expr := m[4] + m[5] + m[6]
		if m[2] != "" {
			expr = strings.ReplaceAll(regexp.QuoteMeta(expr), `\*`, ".*")
		}
		pattern, err := regexp.Compile("^(?:" + expr + ")$")
		if err != nil {
			return nil, err
		}
		f = append(f, comparison{strings.Split(m[1], "."), pattern, m[2] == "!=" || m[3] == "ne"})
	}
	return f, nil
}

func (f filter) accept(doc document) bool {
	for _, c := range f {
		d, last := doc, len(c.path)-1
		for _, key := range c.path[:last] {
			d = d.child(key)
		}
		value := cmp.Or(d.text(c.path[last]), strings.Trim(string(d[c.path[last]]), `"`))
		if c.pattern.MatchString(value) == c.negated {
			return false
		}
	}
	return true
}

func (f filter) acceptJSON(item []byte) bool {
	if len(f) == 0 {
		return true
	}
	doc, _ := parseDocument(item)
	return f.accept(doc)
}
