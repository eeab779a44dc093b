package grpcadapter

import (
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/gcpsettle/gcpsettle/internal/apiurl"
)

// A method is a unary method of one of Google's services.
type method struct {
	descriptor    protoreflect.MethodDescriptor
	name          string // as gRPC has it, such as "/google.container.v1.ClusterManager/GetCluster"
	host          string
	input, output protoreflect.MessageDescriptor
	bindings      Bindings

	dialect   string                         // of the operation that it answers with, or empty
	operation protoreflect.MessageDescriptor // the type of that operation
	wrapped   protoreflect.FieldDescriptor   // the output's field that holds it, or nil if it is the output

	endpoint    atomic.Pointer[endpoint] // of the last call
	findGetters sync.Once
	getters     []*method
}

// dialects names opwatch's dialect for each type of operation, whatever its API's version.
var dialects = map[string]string{
	"google.longrunning.Operation": "longrunning",
	"google.container.Operation":   "container",
	"google.cloud.sql.Operation":   "sql",
}

var packageVersion = regexp.MustCompile(`\.(v\d\w*)\.`)

func dialectOf(message protoreflect.MessageDescriptor) string {
	if message == nil {
		return ""
	}
	return dialects[packageVersion.ReplaceAllString(string(message.FullName()), ".")]
}

// methodNamed returns nil for a method that is not linked in, or is not Google's.
func (i *Interceptor) methodNamed(name string) *method {
	if known, ok := i.methods.Load(name); ok {
		return known.(*method)
	}
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(name, "/"), "/", ".")))
	descriptor, linked := found.(protoreflect.MethodDescriptor)
	if !linked {
		return nil // and is not kept, since a proxy may call methods without number
	}
	m := newMethod(name, descriptor)
	i.methods.Store(name, m)
	return m
}

func newMethod(name string, d protoreflect.MethodDescriptor) *method {
	host, _ := proto.GetExtension(d.Parent().Options(), annotations.E_DefaultHost).(string)
	host, _, _ = strings.Cut(host, ":")
	if !strings.HasSuffix(host, ".googleapis.com") || d.IsStreamingClient() || d.IsStreamingServer() {
		return nil
	}
	m := &method{descriptor: d, name: name, host: host, input: d.Input(), output: d.Output(), bindings: BindingsOf(d)}
	m.operation = d.Output()
	if field := d.Output().Fields().ByName("operation"); field != nil && !field.IsList() && dialectOf(field.Message()) != "" {
		m.operation, m.wrapped = field.Message(), field
	}
	m.dialect = dialectOf(m.operation)
	return m
}

// Bindings are the REST forms of a method. There is at least one.
type Bindings []binding

// BindingsOf reads a method's google.api.http option.
func BindingsOf(d protoreflect.MethodDescriptor) (all Bindings) {
	rule, _ := proto.GetExtension(d.Options(), annotations.E_Http).(*annotations.HttpRule)
	for _, r := range append([]*annotations.HttpRule{rule}, rule.GetAdditionalBindings()...) {
		if b, ok := parseBinding(r, d.Input()); ok {
			all = append(all, b)
		}
	}
	if len(all) == 0 {
		b, _ := parseBinding(conventionalRule(d), d.Input())
		return Bindings{b}
	}
	return all
}

// readPrefixes start the names of methods that only read, by Google's conventions.
var readPrefixes = regexp.MustCompile(`^(Get|List|BatchGet|TestIamPermissions$|QueryWriteStatus$|WaitOperation$)`)

// conventionalRule makes up a REST form for the few methods that have none, most of
// them Cloud Storage's.
func conventionalRule(d protoreflect.MethodDescriptor) *annotations.HttpRule {
	name, path := string(d.Name()), "/v1/"
	if version := packageVersion.FindStringSubmatch(string(d.FullName())); version != nil {
		path = "/" + version[1] + "/"
	}
	for _, field := range []protoreflect.Name{"name", "parent", "resource", "bucket"} {
		if isString(d.Input().Fields().ByName(field)) {
			path += "{" + string(field) + "=**}"
			break
		}
	}
	switch {
	case name == "WaitOperation":
		return &annotations.HttpRule{Pattern: &annotations.HttpRule_Get{Get: path + ":wait"}}
	case readPrefixes.MatchString(name):
		return &annotations.HttpRule{Pattern: &annotations.HttpRule_Get{Get: path + ":" + name}}
	case strings.HasPrefix(name, "Delete"):
		return &annotations.HttpRule{Pattern: &annotations.HttpRule_Delete{Delete: path + ":" + name}, Body: "*"}
	}
	return &annotations.HttpRule{Pattern: &annotations.HttpRule_Post{Post: path + ":" + name}, Body: "*"}
}

// An endpoint is the host that goes with a connection's target.
type endpoint struct{ target, host string }

// hostOn returns the host that would serve a call on that connection over REST.
func (m *method) hostOn(conn *grpc.ClientConn) string {
	if conn == nil {
		return m.host
	}
	known := m.endpoint.Load()
	if known == nil || known.target != conn.Target() {
		known = &endpoint{conn.Target(), m.hostOf(conn.Target())}
		m.endpoint.Store(known)
	}
	return known.host
}

// hostOf reads a target, which may be a proxy's or an emulator's, in any form that a resolver takes.
func (m *method) hostOf(target string) string {
	u := url.URL{Host: strings.TrimSuffix(target[strings.LastIndexByte(target, '/')+1:], ":443")}
	if !apiurl.OnGoogleHost(&u) {
		return m.host
	}
	// A regional or private endpoint counts, but not one that serves many APIs.
	own, _ := apiurl.Service(&url.URL{Host: m.host})
	if service, known := apiurl.Service(&u); known && (service == own || m.isMixin()) {
		return u.Host
	}
	return m.host
}

// isMixin reports whether the method is of a service that every API serves at its own host.
func (m *method) isMixin() bool {
	return m.host == "longrunning.googleapis.com" || m.host == "iam-meta-api.googleapis.com" || m.host == "cloud.googleapis.com"
}

// gettersBeside returns the methods in a method's package that read by GET.
func (i *Interceptor) gettersBeside(m *method) []*method {
	m.findGetters.Do(func() {
		protoregistry.GlobalFiles.RangeFilesByPackage(m.descriptor.ParentFile().Package(), func(file protoreflect.FileDescriptor) bool {
			for s := range file.Services().Len() {
				m.getters = append(m.getters, i.gettersIn(file.Services().Get(s))...)
			}
			return true
		})
	})
	return m.getters
}

func (i *Interceptor) gettersIn(service protoreflect.ServiceDescriptor) (getters []*method) {
	for n := range service.Methods().Len() {
		m := i.methodNamed("/" + string(service.FullName()) + "/" + string(service.Methods().Get(n).Name()))
		if m != nil && m.bindings[0].verb == "GET" {
			getters = append(getters, m)
		}
	}
	return getters
}

func isString(field protoreflect.FieldDescriptor) bool {
	return field != nil && field.Kind() == protoreflect.StringKind && !field.IsList()
}

// isOfType rules out a proxy's raw frame, and a message from another registry.
func isOfType(message proto.Message, descriptor protoreflect.MessageDescriptor) bool {
	if message == nil {
		return false
	}
	reflected := message.ProtoReflect()
	return reflected.Descriptor() == descriptor && reflected.IsValid()
}
