package opwatch

import (
	"net/url"
	"slices"
	"strings"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
	"github.com/gcpsettle/gcpsettle/internal/jsonscan"
)

// dialects are those that are waited for by default.
var dialects = []*dialect{compute, deploymentManager, cloudSQL, storage, dnsOperation, gke, longrunning}

// namedDialects are never recognised by default, but a token or a link may need one.
var namedDialects = []*dialect{dnsChange, bigQueryJob, vertexPrediction}

// A dialect is one API family's way of writing and serving operations.
type dialect struct {
	name string // stored in tokens
	// matches recognises a document, or the start of one.
	matches func(doc jsonscan.Object) bool
	// read fills op from doc, and reports whether doc says what state it is in.
	read func(doc jsonscan.Object, op *Operation) bool
	// locate says where to poll, given the URL of the call.
	locate func(doc jsonscan.Object, op *Operation, call *url.URL) address
	// get, if set, replaces the plain GET.
	get func(op *Operation) query
	// longPoll, if set, returns the server's long poll, if the operation has one.
	longPoll func(op *Operation) (query, bool)
}

// An address is where an operation is found, on the host that started it.
type address struct {
	prefix string // the path up to the API's version, which Target follows
	path   string // empty if the operation has no usable name
	params string
}

// at joins a path from a body to the call's own prefix, if the path is safe.
func at(prefix, path string) address {
	if !apiurl.IsSafe(path) {
		return address{prefix: prefix}
	}
	return address{prefix: prefix, path: prefix + "/" + path}
}

// callPrefix returns the call's path up to its version. An endpoint may have
// no version in it, and then the prefix ends where the root collection starts.
func callPrefix(call *url.URL, root string) string {
	path := apiurl.TrimUpload(call.Path)
	if before, version, _ := apiurl.SplitVersion(path); version != "" {
		return before + "/" + version
	}
	if before, _, ok := strings.Cut(path, "/"+root+"/"); ok {
		return before
	}
	return ""
}

// below returns the part of a selfLink or targetLink that follows the version.
// The link's host is never used: Compute's is www.googleapis.com whatever
// endpoint was called, and a request to it would carry the caller's token.
func below(link string) string {
	if _, rest, ok := strings.Cut(link, "://"); ok {
		_, link = apiurl.Next(rest)
	}
	if _, version, after := apiurl.SplitVersion("/" + strings.TrimPrefix(link, "/")); version != "" {
		link = after
	} else if i := strings.Index(link, "/projects/"); i >= 0 {
		link = link[i:]
	}
	return strings.TrimPrefix(link, "/")
}

// fits reports whether a path has the shape of one of the patterns, in which "*" is any segment.
func fits(path string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		rest := path
		for pattern != "" && rest != "" {
			var want, got string
			want, pattern = apiurl.Next(pattern)
			if got, rest = apiurl.Next(rest); want != "*" && want != got {
				return false
			}
		}
		return pattern == "" && rest == ""
	})
}

// operationIn returns SCOPE/operations/NAME for the first scope that fits, or "".
func operationIn(name string, scopes []string, patterns ...string) string {
	for _, scope := range scopes {
		if fits(scope, patterns...) && apiurl.IsSafe(scope) && !strings.Contains(name, "/") {
			return scope + "/operations/" + name
		}
	}
	return ""
}

// selfScope returns what precedes "/operations/" in the document's selfLink.
func selfScope(doc jsonscan.Object) string {
	link := below(doc.Text("selfLink"))
	return link[:max(strings.LastIndex(link, "/operations/"), 0)]
}

func lastSegment(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func hasKind(kinds ...string) func(jsonscan.Object) bool {
	return func(doc jsonscan.Object) bool {
		kind := doc.Raw("kind")
		for _, want := range kinds {
			if len(kind) == len(want)+2 && string(kind[1:len(kind)-1]) == want {
				return true
			}
		}
		return false
	}
}

// enum returns the name of a value that the client may have asked for as a number.
func enum(value string, names map[string]string) string {
	if name, ok := names[value]; ok {
		return name
	}
	return value
}

// A Dialect teaches a [Watcher] a further kind of operation. The look for one
// covers the first MiB of a JSON object that answers a call other than a GET.
// Those that this package returns are to be used as they are.
type Dialect struct {
	// Name identifies the dialect in resume tokens, so keep it stable.
	Name string
	// Parse reads the answer to a call or to a poll, and reports whether it is
	// an operation of this dialect. It sets Name, Done and, for a failure,
	// Errors. The other exported fields are optional.
	Parse func(body []byte) (Operation, bool)
	// PollPath returns the path to GET on the call's host, given the call's
	// URL. It starts with a slash, and may end with a query.
	PollPath func(call *url.URL, op Operation) string

	builtin *dialect
}

func (d *dialect) exported() Dialect {
	return Dialect{
		Name:  d.name,
		Parse: func(body []byte) (Operation, bool) { return parseAny(body, []*dialect{d}) },
		PollPath: func(call *url.URL, op Operation) string {
			doc, _ := jsonscan.Scan(op.Body)
			found := d.locate(doc, &op, call)
			return strings.TrimSuffix(found.path+"?"+found.params, "?")
		},
		builtin: d,
	}
}

func (d Dialect) internal() *dialect {
	if d.builtin != nil {
		return d.builtin
	}
	return &dialect{
		name: d.Name,
		read: func(_ jsonscan.Object, op *Operation) bool {
			parsed, ok := d.Parse(op.Body)
			parsed.Body = op.Body
			*op = parsed
			return ok
		},
		locate: func(_ jsonscan.Object, op *Operation, call *url.URL) address {
			callCopy := *call
			path, params, _ := strings.Cut(d.PollPath(&callCopy, *op), "?")
			if !strings.HasPrefix(path, "/") || !apiurl.IsSafe(path[1:]) {
				return address{}
			}
			return address{callPrefix(&url.URL{Path: path}, "projects"), path, params}
		},
	}
}
