package transcode

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// A binding is one REST form of a method, as google.api.http gives it.
type binding struct {
	verb, template string
	// body is the request's field that is sent as the body, or "*" for all of it.
	body string
	// responseBody is the answer's field that the body holds, or "" for all of it.
	responseBody string
	variables    []variable
}

// A variable is a part of a path, such as {name=projects/*}.
type variable struct {
	text  string
	field []string
	fits  *regexp.Regexp
}

var (
	variableText = regexp.MustCompile(`\{([^=}]+)(?:=([^}]+))?\}`)
	wildcards    = strings.NewReplacer(`/\*\*`, `(/.+)?`, `\*\*`, `.+`, `\*`, `[^/]+`)
)

func newBinding(verb, template, body, responseBody string) binding {
	b := binding{verb: verb, template: template, body: body, responseBody: responseBody}
	for _, match := range variableText.FindAllStringSubmatch(template, -1) {
		// A bare variable is one segment, in which a slash is escaped.
		pattern := wildcards.Replace(regexp.QuoteMeta(cmp.Or(match[2], "**")))
		b.variables = append(b.variables, variable{match[0], strings.Split(match[1], "."), regexp.MustCompile("^" + pattern + "$")})
	}
	return b
}

// path returns the escaped path for a request, if it fits.
func (b *binding) path(in protoreflect.Message) (string, bool) {
	path := b.template
	for _, v := range b.variables {
		value := v.valueIn(in)
		if !v.fits.MatchString(value) {
			return "", false
		}
		escaped := url.PathEscape(value)
		if strings.Contains(v.text, "=") {
			escaped = strings.ReplaceAll(escaped, "%2F", "/")
		}
		path = strings.Replace(path, v.text, escaped, 1)
	}
	return path, true
}

func (v variable) valueIn(m protoreflect.Message) string {
	for _, name := range v.field {
		switch field := m.Descriptor().Fields().ByName(protoreflect.Name(name)); {
		case field == nil || field.Cardinality() == protoreflect.Repeated:
			return ""
		case field.Message() == nil:
			return m.Get(field).String()
		default:
			m = m.Get(field).Message()
		}
	}
	return ""
}

// request makes the REST request. What is in neither the path nor the body goes in the query.
func (b *binding) request(ctx context.Context, host, path string, in protoreflect.Message) (*http.Request, error) {
	body, err := protojson.MarshalOptions{AllowPartial: true, Resolver: anyTypes{protoregistry.GlobalTypes}}.Marshal(in.Interface())
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "gcptest: the request has no JSON form: %v", err)
	}
	query := url.Values{}
	if b.body != "*" {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(body, &fields) // A request is always an object.
		bodyKey := jsonPath(in.Descriptor(), []string{b.body})
		body = fields[bodyKey]
		delete(fields, bodyKey)
		for key, value := range fields {
			flatten(query, key, value)
		}
		for _, v := range b.variables {
			query.Del(jsonPath(in.Descriptor(), v.field))
		}
	}
	// protojson varies its spaces on purpose, which a script should not have to allow for.
	var compact bytes.Buffer
	_ = json.Compact(&compact, body) // It fails only when there is no body.
	req, err := http.NewRequestWithContext(ctx, b.verb, "https://"+host+path, &compact)
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "gcptest: %v", err)
	}
	req.URL.RawQuery, req.Header = query.Encode(), headerOf(ctx)
	if len(body) > 0 {
		req.Header.Set("Content-Type", "application/json")
	}
	return req, nil
}

// jsonPath spells a nested field as JSON does. It is empty if there is no such field.
func jsonPath(desc protoreflect.MessageDescriptor, names []string) string {
	var path []string
	for _, name := range names {
		if desc == nil {
			return ""
		}
		field := desc.Fields().ByName(protoreflect.Name(name))
		if field == nil {
			return ""
		}
		path, desc = append(path, field.JSONName()), field.Message()
	}
	return strings.Join(path, ".")
}

// flatten adds a JSON value to a query, with dots between the names of nested fields.
func flatten(query url.Values, key string, value json.RawMessage) {
	var (
		object map[string]json.RawMessage
		list   []json.RawMessage
		text   string
	)
	switch {
	case json.Unmarshal(value, &text) == nil:
		query.Add(key, text)
	case json.Unmarshal(value, &object) == nil:
		for name, member := range object {
			flatten(query, key+"."+name, member)
		}
	case json.Unmarshal(value, &list) == nil:
		for _, item := range list {
			flatten(query, key, item)
		}
	default:
		query.Add(key, string(value))
	}
}
