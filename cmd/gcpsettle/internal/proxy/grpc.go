package proxy

import (
	"errors"
	"io"
	"net/http"
	"strconv"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
)

// A grpcWriter keeps an answer of only a status in one frame, which is the only
// form in which a gRPC client reads a status from the header.
type grpcWriter struct{ http.ResponseWriter }

func (w grpcWriter) FlushError() error {
	if w.Header().Get("Grpc-Status") != "" {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// isConnectionLost reports whether a gRPC client would make UNAVAILABLE of an error, on which its
// retries depend. All that a handler can do is reset one stream, and of that it makes INTERNAL.
func isConnectionLost(err error) bool {
	var reset http2.StreamError
	return !errors.As(err, &reset) || reset.Code == http2.ErrCodeRefusedStream
}

func setUnavailable(header http.Header) {
	header.Set("Grpc-Status", strconv.Itoa(int(codes.Unavailable)))
	header.Set("Grpc-Message", "gcpsettle: the connection to Google failed")
}

// A grpcBody ends with a status if its connection is lost.
type grpcBody struct {
	io.ReadCloser
	resp *http.Response
}

func (b *grpcBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && isConnectionLost(err) {
		b.resp.Trailer = http.Header{}
		setUnavailable(b.resp.Trailer)
		return n, io.EOF
	}
	return n, err
}
