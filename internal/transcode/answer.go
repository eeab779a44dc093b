package transcode

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	_ "google.golang.org/genproto/googleapis/rpc/errdetails" // An error's details are found by their names.
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
)

// lenient skips what the linked version of a message lacks, as a client does.
var lenient = protojson.UnmarshalOptions{AllowPartial: true, DiscardUnknown: true, Resolver: anyTypes{protoregistry.GlobalTypes}}

// answer turns the body of a success into a message.
func (b *binding) answer(desc protoreflect.MessageDescriptor, body []byte) (protoreflect.Message, error) {
	out := newMessage(desc)
	if len(bytes.TrimSpace(body)) == 0 {
		return out, nil
	}
	if b.responseBody != "" {
		body = fmt.Appendf(nil, "{%q:%s}", b.responseBody, body)
	}
	if err := lenient.Unmarshal(body, out.Interface()); err != nil {
		return nil, status.Errorf(codes.Internal, "gcptest: the backend's answer is no %s: %v", desc.FullName(), err)
	}
	return out, nil
}

// codeOfReason is for the older errors, which name no code. It outranks the HTTP status.
var codeOfReason = map[string]codes.Code{
	"rateLimitExceeded":     codes.ResourceExhausted,
	"userRateLimitExceeded": codes.ResourceExhausted,
	"alreadyExists":         codes.AlreadyExists,
	"instanceAlreadyExists": codes.AlreadyExists,
	"duplicate":             codes.AlreadyExists,
	"failedPrecondition":    codes.FailedPrecondition,
}

var codeOfStatus = map[int]codes.Code{
	http.StatusBadRequest:                   codes.InvalidArgument,
	http.StatusUnauthorized:                 codes.Unauthenticated,
	http.StatusForbidden:                    codes.PermissionDenied,
	http.StatusNotFound:                     codes.NotFound,
	http.StatusRequestTimeout:               codes.DeadlineExceeded,
	http.StatusConflict:                     codes.Aborted,
	http.StatusPreconditionFailed:           codes.FailedPrecondition,
	http.StatusRequestedRangeNotSatisfiable: codes.OutOfRange,
	http.StatusTooManyRequests:              codes.ResourceExhausted,
	499:                                     codes.Canceled,
	http.StatusInternalServerError:          codes.Internal,
	http.StatusNotImplemented:               codes.Unimplemented,
	http.StatusBadGateway:                   codes.Unavailable,
	http.StatusServiceUnavailable:           codes.Unavailable,
	http.StatusGatewayTimeout:               codes.DeadlineExceeded,
}

// errorOf turns a REST error into a status with the same code, message and details.
func errorOf(httpStatus int, body []byte) error {
	var envelope struct {
		Error struct {
			Message, Status string
			Errors          []struct{ Reason string }
			Details         []json.RawMessage
		}
	}
	_ = json.Unmarshal(body, &envelope) // Any other body becomes the message.
	e := envelope.Error
	var byReason codes.Code
	if len(e.Errors) > 0 {
		byReason = codeOfReason[e.Errors[0].Reason]
	}
	st := &statuspb.Status{
		Code:    cmp.Or(code.Code_value[e.Status], int32(cmp.Or(byReason, codeOfStatus[httpStatus], codes.Unknown))),
		Message: strings.ToValidUTF8(cmp.Or(e.Message, string(body), http.StatusText(httpStatus)), "?"),
	}
	for _, text := range e.Details {
		if detail := new(anypb.Any); lenient.Unmarshal(text, detail) == nil && detail.GetTypeUrl() != "" {
			st.Details = append(st.Details, detail)
		}
	}
	return status.ErrorProto(st)
}
