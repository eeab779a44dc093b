package opwatch

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// A detail is one of the standard messages in google/rpc/error_details.proto.
// Package apierror drops every detail if one has a type or a field that the program
// has not linked, so only those are here that the oldest supported version has.
type detail struct {
	Type            string            `json:"@type"`
	Reason          string            `json:"reason,omitempty"`
	Domain          string            `json:"domain,omitempty"`
	Metadata        map[string]string `json:"metadata,omitempty"`
	RetryDelay      string            `json:"retryDelay,omitempty"`
	RequestID       string            `json:"requestId,omitempty"`
	ResourceType    string            `json:"resourceType,omitempty"`
	ResourceName    string            `json:"resourceName,omitempty"`
	Owner           string            `json:"owner,omitempty"`
	Description     string            `json:"description,omitempty"`
	Locale          string            `json:"locale,omitempty"`
	Message         string            `json:"message,omitempty"`
	Violations      []detailItem      `json:"violations,omitempty"`
	FieldViolations []detailItem      `json:"fieldViolations,omitempty"`
	Links           []detailItem      `json:"links,omitempty"`

	pairs []pair // Metadata in the server's order, until the detail is cleaned
}

// A detailItem is a violation or a link.
type detailItem struct {
	Type        string `json:"type,omitempty"`
	Subject     string `json:"subject,omitempty"`
	Field       string `json:"field,omitempty"`
	Description string `json:"description,omitempty"`
	URL         string `json:"url,omitempty"`
}

type pair struct{ key, value string }

const (
	detailPrefix = "type.googleapis.com/google.rpc."
	errorInfo    = "ErrorInfo"
)

// detailFields lists the types that are carried, most useful first, with their
// fields. DebugInfo and RequestInfo's servingData are left out: they hold stack traces.
var detailFields = []struct{ name, fields, itemFields string }{
	{errorInfo, "reason domain metadata", ""},
	{"QuotaFailure", "violations", "subject description"},
	{"PreconditionFailure", "violations", "type subject description"},
	{"BadRequest", "fieldViolations", "field description"},
	{"ResourceInfo", "resourceType resourceName owner description", ""},
	{"RetryInfo", "retryDelay", ""},
	{"RequestInfo", "requestId", ""},
	{"Help", "links", "description url"},
	{"LocalizedMessage", "locale message", ""},
}

// texts returns the fields that are text, by their names in JSON.
func (d *detail) texts() map[string]*string {
	return map[string]*string{
		"reason": &d.Reason, "domain": &d.Domain, "retryDelay": &d.RetryDelay, "requestId": &d.RequestID,
		"resourceType": &d.ResourceType, "resourceName": &d.ResourceName, "owner": &d.Owner,
		"description": &d.Description, "locale": &d.Locale, "message": &d.Message,
	}
}

func (d *detail) lists() map[string]*[]detailItem {
	return map[string]*[]detailItem{"violations": &d.Violations, "fieldViolations": &d.FieldViolations, "links": &d.Links}
}

func (i *detailItem) texts() map[string]*string {
	return map[string]*string{"type": &i.Type, "subject": &i.Subject, "field": &i.Field, "description": &i.Description, "url": &i.URL}
}

// Clients print every detail in an error's text, so these bound a list, a map,
// and the bytes in all of a failure's lists and maps together.
const (
	maxItems     = 20
	maxPairs     = 64
	maxItemBytes = 4 << 10
)

// statusDetails reads the details of a google.rpc.Status. It keeps the first of
// each type, since package apierror has room for one.
func statusDetails(list []byte) []detail {
	byName := map[string][]byte{}
	for raw := range jsonscan.Elements(list) {
		_, name, _ := bytes.Cut(bytes.Trim(jsonscan.Find(raw, "@type"), `"`), []byte("/google.rpc."))
		for _, known := range detailFields {
			if known.name == string(name) && byName[known.name] == nil {
				byName[known.name] = raw
			}
		}
	}
	return readDetails(byName)
}

// duration matches a google.protobuf.Duration that is in range.
var duration = regexp.MustCompile(`^\d{1,10}(\.\d{1,9})?s$`)

// readDetails reads a message for each type that has one.
func readDetails(byName map[string][]byte) (details []detail) {
	for _, known := range detailFields {
		raw := byName[known.name]
		if raw == nil {
			continue
		}
		d := detail{Type: detailPrefix + known.name}
		for _, field := range strings.Fields(known.fields) {
			value := jsonscan.Find(raw, field)
			if text := d.texts()[field]; text != nil {
				*text = jsonscan.Text(value)
			} else if list := d.lists()[field]; list != nil {
				*list = readItems(value, strings.Fields(known.itemFields))
			} else {
				d.addPairs(value)
			}
		}
		if !duration.MatchString(d.RetryDelay) {
			d.RetryDelay = ""
		}
		details = append(details, d)
	}
	return details
}

func readItems(list []byte, fields []string) (items []detailItem) {
	for raw := range jsonscan.Elements(list) {
		var item detailItem
		for _, field := range fields {
			*item.texts()[field] = jsonscan.Text(jsonscan.Find(raw, field))
		}
		if items = append(items, item); len(items) == maxItems {
			break
		}
	}
	return items
}

// addPairs adds the members of an object that are not lists or objects to the metadata.
func (d *detail) addPairs(object []byte) {
	members, _ := jsonscan.Scan(object)
	for m := range members.All() {
		if len(d.pairs) == maxPairs {
			break
		}
		if value := jsonscan.Text(m.Value); value != "" || string(m.Value) == `""` {
			d.pairs = append(d.pairs, pair{string(m.Key), value})
		}
	}
}

// computeDetails reads the errorDetails of the first of Compute's errors that has
// any. A quotaInfo has no standard type, so it joins the ErrorInfo's metadata.
func computeDetails(errorList []byte) []detail {
	for item := range jsonscan.Elements(errorList) {
		first := func(key string) []byte {
			for raw := range jsonscan.Elements(jsonscan.Find(item, "errorDetails")) {
				if value := jsonscan.Find(raw, key); value != nil {
					return value
				}
			}
			return nil
		}
		info, quota, help, localized := first("errorInfo"), first("quotaInfo"), first("help"), first("localizedMessage")
		if info == nil && quota == nil && help == nil && localized == nil {
			continue
		}
		d := detail{
			Type:   detailPrefix + errorInfo,
			Reason: cmp.Or(jsonscan.Text(jsonscan.Find(info, "reason")), jsonscan.Text(jsonscan.Find(item, "code"))),
			Domain: cmp.Or(jsonscan.Text(jsonscan.Find(info, "domain")), "compute.googleapis.com"),
		}
		for _, object := range [][]byte{jsonscan.Find(info, "metadatas"), quota, jsonscan.Find(quota, "dimensions")} {
			d.addPairs(object)
		}
		return slices.Insert(readDetails(map[string][]byte{"Help": help, "LocalizedMessage": localized}), 0, d)
	}
	return nil
}

// cleanDetails returns the details with each text cleaned, and their lists and
// maps cut to maxItemBytes. It leaves the details that it is given as they are.
func cleanDetails(details []detail, clean func(string) string) []detail {
	details = slices.Clone(details)
	room := maxItemBytes
	counted := func(text string) string {
		text = clean(text)
		room -= len(text)
		return text
	}
	for i := range details {
		d := &details[i]
		for _, text := range d.texts() {
			*text = clean(*text)
		}
		pairs := d.pairs
		d.pairs, d.Metadata = nil, map[string]string{}
		for _, p := range pairs {
			if _, repeated := d.Metadata[p.key]; room > 0 && !repeated {
				p = pair{counted(p.key), counted(p.value)}
				d.pairs, d.Metadata[p.key] = append(d.pairs, p), p.value
			}
		}
		for _, list := range d.lists() {
			items := *list
			for *list = nil; len(items) > 0 && room > 0; items = items[1:] {
				item := items[0]
				for _, text := range item.texts() {
					*text = counted(*text)
				}
				*list = append(*list, item)
			}
		}
	}
	return details
}
