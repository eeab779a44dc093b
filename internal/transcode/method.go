package transcode

import (
	"cmp"
	"net/http"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/gcpsettle/gcpsettle/internal/rpcshape"
)

// An api is a host and one of its versions, such as "v1".
type api struct{ host, version string }

// A method is an RPC and its REST forms.
type method struct {
	protoreflect.MethodDescriptor
	api
	bindings []binding
	shape    *rpcshape.Shape
	// mixin says that many APIs serve it, so its paths lack a version.
	mixin bool
}

// mixins holds the paths that most APIs give to the services that they share. The
// real ones are in each API's configuration, which no client links.
var mixins = map[protoreflect.FullName]struct{ verb, template, body string }{
	"google.longrunning.Operations.GetOperation":    {http.MethodGet, "/{name=**}", ""},
	"google.longrunning.Operations.ListOperations":  {http.MethodGet, "/{name=**}/operations", ""},
	"google.longrunning.Operations.DeleteOperation": {http.MethodDelete, "/{name=**}", ""},
	"google.longrunning.Operations.CancelOperation": {http.MethodPost, "/{name=**}:cancel", "*"},
	"google.longrunning.Operations.WaitOperation":   {http.MethodPost, "/{name=**}:wait", "*"},
	"google.iam.v1.IAMPolicy.GetIamPolicy":          {http.MethodGet, "/{resource=**}:getIamPolicy", ""},
	"google.iam.v1.IAMPolicy.SetIamPolicy":          {http.MethodPost, "/{resource=**}:setIamPolicy", "*"},
	"google.iam.v1.IAMPolicy.TestIamPermissions":    {http.MethodPost, "/{resource=**}:testIamPermissions", "*"},
	"google.cloud.location.Locations.GetLocation":   {http.MethodGet, "/{name=**}", ""},
	"google.cloud.location.Locations.ListLocations": {http.MethodGet, "/{name=**}/locations", ""},
}

// method finds "/package.Service/Method" among the linked descriptors.
func (s *server) method(name string) (*method, error) {
	if m, ok := s.methods.Load(name); ok {
		return m.(*method), nil
	}
	fullName := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(name, "/"), "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(fullName)
	desc, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return nil, status.Errorf(codes.Unimplemented, "gcptest: this program links no descriptor of %s; %s", name, s.Unlinked)
	}
	m := &method{MethodDescriptor: desc, shape: shapeOf(desc)}
	if rule, ok := mixins[fullName]; ok {
		m.mixin, m.bindings = true, []binding{newBinding(rule.verb, rule.template, rule.body, "")}
	} else {
		m.api, m.bindings = apiOf(desc), bindingsOf(desc)
	}
	if desc.IsStreamingClient() || desc.IsStreamingServer() || len(m.bindings) == 0 {
		return nil, status.Errorf(codes.Unimplemented, "gcptest: %s is not served, since it streams or has no REST form", name)
	}
	s.methods.Store(name, m)
	return m, nil
}

func ruleOf(desc protoreflect.MethodDescriptor) *annotations.HttpRule {
	rule, _ := proto.GetExtension(desc.Options(), annotations.E_Http).(*annotations.HttpRule)
	return rule
}

func patternOf(rule *annotations.HttpRule) (verb, template string) {
	switch p := rule.GetPattern().(type) {
	case *annotations.HttpRule_Get:
		return http.MethodGet, p.Get
	case *annotations.HttpRule_Post:
		return http.MethodPost, p.Post
	case *annotations.HttpRule_Put:
		return http.MethodPut, p.Put
	case *annotations.HttpRule_Patch:
		return http.MethodPatch, p.Patch
	case *annotations.HttpRule_Delete:
		return http.MethodDelete, p.Delete
	}
	return rule.GetCustom().GetKind(), rule.GetCustom().GetPath()
}

func bindingsOf(desc protoreflect.MethodDescriptor) (all []binding) {
	first := ruleOf(desc)
	for _, rule := range append([]*annotations.HttpRule{first}, first.GetAdditionalBindings()...) {
		if verb, template := patternOf(rule); template != "" {
			all = append(all, newBinding(verb, template, rule.GetBody(), rule.GetResponseBody()))
		}
	}
	return all
}

func apiOf(desc protoreflect.MethodDescriptor) api {
	host, _ := proto.GetExtension(desc.Parent().Options(), annotations.E_DefaultHost).(string)
	host, _, _ = strings.Cut(host, ":")
	_, template := patternOf(ruleOf(desc))
	version, _, _ := strings.Cut(strings.TrimPrefix(template, "/"), "/")
	return api{host, version}
}

// linkedVersion returns the first version, in the order of the alphabet, in which
// the API at a plain or regional host is linked.
func linkedVersion(host string) (first string) {
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			if methods.Len() == 0 {
				continue
			}
			a := apiOf(methods.Get(0))
			if a.version != "" && (host == a.host || strings.HasSuffix(host, "-"+a.host)) && (first == "" || a.version < first) {
				first = a.version
			}
		}
		return true
	})
	return cmp.Or(first, "v1")
}

// bind returns the first of the method's REST forms that a request fits, and its path.
func (m *method) bind(in protoreflect.Message) (*binding, string, error) {
	for i := range m.bindings {
		if path, ok := m.bindings[i].path(in); ok {
			return &m.bindings[i], path, nil
		}
	}
	return nil, "", status.Errorf(codes.InvalidArgument, "gcptest: the request to %s does not fit %s", m.FullName(), m.bindings[0].template)
}

func newMessage(desc protoreflect.MessageDescriptor) protoreflect.Message {
	if generated, err := protoregistry.GlobalTypes.FindMessageByName(desc.FullName()); err == nil {
		return generated.New()
	}
	return dynamicpb.NewMessage(desc)
}
