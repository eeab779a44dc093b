package grpcadapter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
)

// httpStatusOf returns 0 for a code that is not one of Google's.
func httpStatusOf(c codes.Code) int { return refusal.HTTPStatus(code.Code(c)) }

// grpc-go gives its own failures a status like the server's, and flattens their causes. Only
// the start of the message tells them apart. One that would come again, as for a wrong
// address, certificate or metadata, goes to the caller at once.
var (
	// ofLibrary is about the messages themselves, and ofMetadata about their headers, so they would come again.
	ofLibrary  = regexp.MustCompile(`^(grpc: |trying to send message larger |(SERVER: |CLIENT: )?(Received|Sent) message larger )`)
	ofMetadata = regexp.MustCompile(`^(header key "|header list size to send |there is an empty key in the header)`)
	connecting = regexp.MustCompile(`^((last|latest) (connection|balancer|resolver) error: )?(connection error: desc = "(transport: (Error while dialing|authentication handshake failed)|error reading server preface)|name resolver error: |dns: )`)
	// lasting is a wrong name, certificate or form of address, or a server that does not speak HTTP/2.
	lasting    = regexp.MustCompile(`no such host|produced zero addresses|x509: |tls: |ALPN|dial tcp: address |frame too large|HTTP/1\.1 header`)
	streamLost = regexp.MustCompile(`^(stream terminated by RST_STREAM|error reading from server|closing transport due to|keepalive ping failed|connection error: )`)
	// messageSize finds the size in "message larger than max (5000 vs. 4096)".
	messageSize = regexp.MustCompile(`larger than max \((\d+) vs`)
)

const (
	tokenFailure = "transport: per-RPC creds failed due to error: "
	// asAuthLibrary starts an error that package refusal knows to be about a token.
	asAuthLibrary = "auth: cannot fetch token: "
)

// failure judges an RPC's error. If the RPC is known to have had a stream, reached is true.
func (c *call) failure(ctx context.Context, err error, reached bool) apicall.Answer {
	s, hasStatus := status.FromError(err)
	local := &invokeError{err: err, cause: err, text: s.Message()}
	unanswered := apicall.Answer{Err: local}
	switch message := s.Message(); {
	case ctx.Err() != nil && (s.Code() == codes.Canceled || s.Code() == codes.DeadlineExceeded):
		local.cause = ctx.Err()
	case !hasStatus, httpStatusOf(s.Code()) == 0, errors.As(err, new(*statusError)), ofLibrary.MatchString(message), ofMetadata.MatchString(message):
		// It is grpc-go's, or from an interceptor below this one.
	case !reached && strings.HasPrefix(message, tokenFailure):
		unanswered.Verdict = refusal.OfError(errors.New(asAuthLibrary+strings.TrimPrefix(message, tokenFailure)), refusal.Trace{})
		// The verdict leaves out the token server's query and answer, which may hold credentials.
		local.text = tokenFailure + strings.TrimPrefix(unanswered.Verdict.Message, asAuthLibrary)
	case !reached && s.Code() == codes.Unavailable && connecting.MatchString(message):
		if !lasting.MatchString(message) {
			unanswered.Verdict = &refusal.Verdict{Kind: refusal.Unsent, Message: message}
		}
	case streamLost.MatchString(message):
		unanswered.Verdict = &refusal.Verdict{Kind: refusal.Broken, Message: message}
	default:
		fault, _ := FaultOf(s)
		answer := answerOf(fault.Status, apicall.NewBody(fault.Body, nil), err)
		answer.Verdict = refusal.Of(fault)
		answer.Verdict.Message = cmp.Or(answer.Verdict.Message, message)
		return answer
	}
	return unanswered
}

// isUnreadableSuccess reports whether the server has acted, and its answer is too
// large or malformed. The code for the first is that of a spent quota.
func isUnreadableSuccess(err error, req proto.Message) bool {
	s := status.Convert(err)
	if size := messageSize.FindStringSubmatch(s.Message()); size != nil && size[1] == strconv.Itoa(proto.Size(req)) {
		return false // it is the request that is too large
	}
	return ofLibrary.MatchString(s.Message()) && (s.Code() == codes.ResourceExhausted || strings.HasPrefix(s.Message(), "grpc: failed to unmarshal"))
}

// FaultOf returns a server's status as it would be over REST. It reports false if that
// is not one of Google's, or is about the message itself, such as its size.
func FaultOf(s *status.Status) (refusal.Fault, bool) {
	fault := refusal.Fault{Status: httpStatusOf(s.Code()), Body: errorJSON(s)}
	return fault, fault.Status != 0 && !ofLibrary.MatchString(s.Message())
}

// errorJSON returns a status in the form of Google's REST errors.
func errorJSON(s *status.Status) []byte {
	members, err := ToJSON(s.Proto())
	if err != nil {
		return nil
	}
	return fmt.Appendf(nil, `{"error":{"status":"%v",%s}`, code.Code(s.Code()), members[1:])
}

// An invokeError carries through the engine an error that is no answer from the
// server.
type invokeError struct {
	err   error
	cause error  // the context's error if that has ended, and otherwise err
	text  string // for logs, spans and this library's own errors
}

func (e *invokeError) Error() string { return e.text }
func (e *invokeError) Unwrap() error { return e.cause }
