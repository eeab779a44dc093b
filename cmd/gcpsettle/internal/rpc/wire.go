package rpc

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// This file has gRPC's form on HTTP/2. A server and a client of grpc-go would do the same,
// but would not leave a call's headers, frames and connection as they are.

// MaxSize is the largest message that is read.
const MaxSize = 8 << 20

// prefixSize is that of a frame's flag for compression, and its length.
const prefixSize = 5

// ErrOversized is the error for a message that is larger than [MaxSize].
var ErrOversized = errors.New("the message is too large to read")

// Is reports whether a request is a gRPC call.
func Is(req *http.Request) bool {
	return req.ProtoMajor == 2 && strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc")
}

// readFrame reads one message as it is on the wire. Even with an error, it returns all that it has read.
func readFrame(r io.Reader) ([]byte, error) {
	frame := make([]byte, prefixSize)
	n, err := io.ReadFull(r, frame)
	if err != nil {
		return frame[:n], err
	}
	size := binary.BigEndian.Uint32(frame[1:])
	if size > MaxSize {
		return frame, ErrOversized
	}
	frame = append(frame, make([]byte, size)...)
	n, err = io.ReadFull(r, frame[prefixSize:])
	return frame[:prefixSize+n], err
}

func frameOf(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// messageIn returns the message in a whole frame.
func messageIn(frame []byte, header http.Header) (message []byte, err error) {
	if frame[0] == 0 {
		return frame[prefixSize:], nil
	}
	var text io.Reader
	switch packed := bytes.NewReader(frame[prefixSize:]); header.Get("Grpc-Encoding") {
	case "gzip":
		text, err = gzip.NewReader(packed)
	case "deflate":
		text, err = zlib.NewReader(packed)
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return nil, err
	}
	message, err = io.ReadAll(io.LimitReader(text, MaxSize+1))
	if len(message) > MaxSize {
		return nil, ErrOversized
	}
	return message, err
}

// statusIn returns the status in a header or a trailer, or nil if it has none.
func statusIn(header http.Header) *status.Status {
	code, err := strconv.ParseInt(header.Get("Grpc-Status"), 10, 32)
	if err != nil {
		return nil
	}
	found := new(statuspb.Status)
	details, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(header.Get("Grpc-Status-Details-Bin"), "="))
	if proto.Unmarshal(details, found) != nil {
		found.Reset()
	}
	found.Code = int32(code)
	found.Message, err = url.PathUnescape(header.Get("Grpc-Message"))
	if err != nil {
		found.Message = header.Get("Grpc-Message")
	}
	return status.FromProto(found)
}

var timeoutUnits = map[string]time.Duration{
	"H": time.Hour, "M": time.Minute, "S": time.Second, "m": time.Millisecond, "u": time.Microsecond, "n": time.Nanosecond,
}

// deadlineIn returns the deadline that a request states, or zero.
func deadlineIn(header http.Header) time.Time {
	text := header.Get("Grpc-Timeout")
	at := max(len(text)-1, 0)
	count, err := strconv.ParseUint(text[:at], 10, 32)
	unit := timeoutUnits[text[at:]]
	if err != nil || unit == 0 || time.Duration(count) > math.MaxInt64/unit {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(count) * unit)
}

// timeoutUntil states what is left of a deadline, in the eight digits that are allowed.
func timeoutUntil(deadline time.Time) string {
	const most = 99_999_999
	left := max(time.Until(deadline), time.Millisecond)
	if left.Milliseconds() <= most {
		return strconv.FormatInt(left.Milliseconds(), 10) + "m"
	}
	return strconv.FormatInt(min(int64(left.Seconds()), most), 10) + "S"
}

// fieldIn returns the content of a message's field, or nil.
func fieldIn(message []byte, wanted protowire.Number) []byte {
	for number, field := range fieldsIn(message) {
		if number == wanted {
			_, _, n := protowire.ConsumeTag(field)
			content, _ := protowire.ConsumeBytes(field[n:])
			return content
		}
	}
	return nil
}

// fieldsIn yields each of a message's fields with its tag, up to any that is malformed.
func fieldsIn(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(message) > 0 {
			number, _, n := protowire.ConsumeField(message)
			if n < 0 || !yield(number, message[:n]) {
				return
			}
			message = message[n:]
		}
	}
}
