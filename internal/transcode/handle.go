package transcode

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gcpsettle/gcpsettle/internal/rpcshape"
)

// handle is the life of an RPC.
func (s *server) handle(_ any, stream grpc.ServerStream) error {
	ctx := stream.Context()
	name, _ := grpc.Method(ctx)
	m, err := s.method(name)
	if err != nil {
		return err
	}
	in := newMessage(m.Input())
	if err := stream.RecvMsg(in.Interface()); err != nil {
		return err
	}
	b, path, err := m.bind(in)
	if err != nil {
		return err
	}
	to := s.apiFor(ctx, m, in)
	if m.mixin {
		path = "/" + to.version + path
	}
	req, err := b.request(rpcshape.With(ctx, m.shape), to.host, path, in)
	if err != nil {
		return err
	}

	resp, err := s.Backend.RoundTrip(req)
	if err != nil {
		return broken(stream, s.Reset)
	}
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	_ = stream.SetHeader(metadataOf(resp.Header)) // It fails only when the caller has gone.
	if err != nil {
		return broken(stream, s.Cut)
	}
	if resp.StatusCode/100 != 2 {
		return errorOf(resp.StatusCode, body)
	}
	out, err := b.answer(m.Output(), body)
	if err != nil {
		return err
	}
	if !m.mixin && m.shape.Operation {
		s.operations.Store(nameOf(out), to)
	}
	return stream.SendMsg(out.Interface())
}

// broken ends an RPC as the backend did, unless the backend failed because the caller left.
func broken(stream grpc.ServerStream, how func(grpc.ServerStream) error) error {
	if err := stream.Context().Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	return how(stream)
}

// apiFor returns where an RPC goes. A mixin's descriptor does not say, so that
// is the API which started the operation, or else the one which the client dialled.
func (s *server) apiFor(ctx context.Context, m *method, in protoreflect.Message) api {
	dialled := strings.Join(metadata.ValueFromIncomingContext(ctx, ":authority"), "")
	if host, _, err := net.SplitHostPort(dialled); err == nil {
		dialled = host
	}
	isGoogle := strings.HasSuffix(dialled, ".googleapis.com")
	if !m.mixin {
		if isGoogle || m.host == "" {
			return api{dialled, m.version}
		}
		return m.api
	}
	if known, ok := s.operations.Load(nameOf(in)); ok && (!isGoogle || known.(api).host == dialled) {
		return known.(api)
	}
	return api{dialled, linkedVersion(dialled)}
}

func nameOf(m protoreflect.Message) string {
	if field := m.Descriptor().Fields().ByName("name"); field != nil {
		return m.Get(field).String()
	}
	return ""
}

// crosses reports whether a header means the same in both protocols.
func crosses(key string) bool {
	switch key {
	case "content-type", "content-length", "content-encoding", "transfer-encoding", "connection", "te":
		return false
	}
	return !strings.HasPrefix(key, ":") && !strings.HasPrefix(key, "grpc-") && !strings.HasSuffix(key, "-bin")
}

func headerOf(ctx context.Context) http.Header {
	md, _ := metadata.FromIncomingContext(ctx)
	h := make(http.Header, len(md))
	for key, values := range md {
		if crosses(key) {
			h[http.CanonicalHeaderKey(key)] = values
		}
	}
	return h
}

func metadataOf(h http.Header) metadata.MD {
	md := make(metadata.MD, len(h))
	for key, values := range h {
		key = strings.ToLower(key)
		if crosses(key) {
			md[key] = values
		}
	}
	return md
}
