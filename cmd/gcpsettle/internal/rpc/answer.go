package rpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"cloud.google.com/go/sql/apiv1/sqlpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
	"github.com/gcpsettle/gcpsettle/internal/grpcadapter"
)

// An answerType says what there is to read in a method's answer.
type answerType struct {
	name    string           // a key of messages, unless there is nothing
	wrapper protowire.Number // the field that holds it, or 0 if it is the whole answer
}

// messages has a value of each type that is read. An API's beta numbers these fields as its v1 does.
var messages = map[string]proto.Message{
	"longrunning": new(longrunningpb.Operation), "longrunning-list": new(longrunningpb.ListOperationsResponse),
	"container": new(containerpb.Operation), "container-list": new(containerpb.ListOperationsResponse),
	"sql": new(sqlpb.Operation), "sql-list": new(sqlpb.OperationsListResponse),
	"cluster": new(containerpb.Cluster), "nodePool": new(containerpb.NodePool),
}

func parseAnswerType(column string) answerType {
	name, digits, _ := strings.Cut(column, "@")
	number, _ := strconv.Atoi(digits)
	return answerType{name, protowire.Number(number)}
}

func (t answerType) isRead() bool { return messages[t.name] != nil }

func (t answerType) isOperation() bool { return t.isRead() && !strings.HasSuffix(t.name, "-list") }

// An answer is the server's to one attempt.
type answer struct {
	// own is as it came, and has lost none of its body.
	own *http.Response
	// rest is what it would be over REST, as far as that matters.
	rest http.Response
	// name is that of the operation in it.
	name      string
	oversized bool
}

// readAnswer reads as much of a response as shows how the call went. A success with nothing
// to read in it is left to stream.
func readAnswer(resp *http.Response, t answerType) (answer, error) {
	source, a := resp.Body, answer{own: resp}
	var start bytes.Buffer
	ahead := io.TeeReader(source, &start)
	var err error
	switch {
	case resp.StatusCode != http.StatusOK: // from a gateway on the way
		_, _ = io.CopyN(io.Discard, ahead, apicall.MaxError) // a cut error is still an error
		a.rest = restAnswer(resp.StatusCode, resp.Header.Get("Content-Type"), start.Bytes())
	case t.isRead():
		err = a.readMessage(ahead, t)
	default:
		_, err = io.CopyN(io.Discard, ahead, 1)
		a.rest = unread(http.StatusOK)
	}
	if errors.Is(err, io.EOF) {
		err = nil
		a.readStatus()
	}
	if err != nil {
		_ = source.Close()
		return a, err
	}
	resp.Body = readCloser{io.MultiReader(&start, source), source}
	return a, nil
}

// readMessage returns io.EOF once it has come to the end of the body, where the status is.
func (a *answer) readMessage(body io.Reader, t answerType) error {
	a.rest = unread(http.StatusOK)
	frame, err := readFrame(body)
	if err != nil {
		a.oversized = errors.Is(err, ErrOversized)
		if a.oversized {
			return nil
		}
		return err
	}
	message, err := messageIn(frame, a.own.Header)
	a.oversized = errors.Is(err, ErrOversized)
	if err == nil {
		a.decode(message, t)
	}
	_, err = io.CopyN(io.Discard, body, 1)
	return err
}

// decode leaves the answer unread if it is malformed.
func (a *answer) decode(data []byte, t answerType) {
	if t.wrapper != 0 {
		data = fieldIn(data, t.wrapper) // the rest can be a private key
	}
	message := messages[t.name].ProtoReflect().New().Interface()
	if proto.Unmarshal(data, message) != nil {
		return
	}
	switch op := message.(type) {
	case *longrunningpb.Operation:
		a.name = op.GetName()
	case *sqlpb.Operation:
		op.Kind = "sql#operation" // by which it is known over REST
	}
	text, err := grpcadapter.ToJSON(message)
	if err != nil {
		return
	}
	if op, ok := message.(*longrunningpb.Operation); ok && !op.GetDone() && a.name != "" {
		text = append([]byte(`{"done":false,`), text[1:]...) // a name alone need not show that it is an operation
	}
	if t.wrapper != 0 {
		text = fmt.Appendf(nil, `{"operation":%s}`, text)
	}
	a.rest = restAnswer(http.StatusOK, "application/json", text)
}

// readStatus judges an answer whose body has ended.
func (a *answer) readStatus() {
	s := statusIn(a.own.Header)
	if s == nil {
		s = statusIn(a.own.Trailer)
	}
	if s == nil {
		s = status.New(codes.Unknown, "the answer has no status")
	}
	if s.Code() == codes.OK {
		return
	}
	a.rest = unread(http.StatusFailedDependency) // which is never resent
	if fault, isGoogles := grpcadapter.FaultOf(s); isGoogles {
		a.rest = restAnswer(fault.Status, "application/json", fault.Body)
		a.rest.Header["Date"] = a.own.Header["Date"]
	}
}

func unread(status int) http.Response { return restAnswer(status, "application/x-protobuf", nil) }

func restAnswer(status int, contentType string, body []byte) http.Response {
	return http.Response{
		StatusCode: status, ProtoMajor: 2, Header: http.Header{"Content-Type": {contentType}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}

type readCloser struct {
	io.Reader
	io.Closer
}
