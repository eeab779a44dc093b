package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/batch"
	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

// maxReadAhead is the largest request body that is held in memory. It is more
// than a client can leave behind in the buffers of a socket.
const maxReadAhead = 8 << 20

var errNotKept = errors.New("the request's body is too large to keep")

// An upload is a request's body, which streams on as it comes and is read ahead
// while its call is queued. An HTTP/1 server notices that a client has gone only
// after the end of the body, and a call must not be sent for such a client.
type upload struct {
	source io.Reader

	mu      sync.Mutex
	changed sync.Cond
	kept    []byte
	passed  int   // how much of kept has been read
	stop    error // why reading ahead has stopped: io.EOF, errNotKept or a failure
	ended   bool  // the client has sent it all
}

// readAhead makes r's body an upload, which can be sent again if it is small.
func readAhead(r *http.Request) {
	if r.ContentLength == 0 {
		return
	}
	u := &upload{source: r.Body}
	u.changed.L, r.Body = &u.mu, u
	if r.ContentLength > maxReadAhead || mayAwaitAnswer(r) {
		u.stop = errNotKept
		return
	}
	r.Header.Del("Expect") // the first read answers it
	u.kept, r.GetBody = make([]byte, 0, max(r.ContentLength, 0)), u.again
	go u.fill(r.ContentLength)
}

// mayAwaitAnswer reports whether the end of a request's body may be waiting for the
// answer, so that nothing can wait for it. No batch runs, and no operation starts,
// before the end of its request.
func mayAwaitAnswer(r *http.Request) bool {
	return r.ContentLength < 0 && r.ProtoMajor > 1 && !batch.Is(r) &&
		!apicall.Describe(apicall.Request{Verb: r.Method, URL: r.URL}).Route.Starts
}

func (u *upload) fill(length int64) {
	if length < 0 || length > bufferSize {
		length = bufferSize
	}
	buffer := make([]byte, length)
	for more := true; more; {
		n, err := u.source.Read(buffer)
		u.mu.Lock()
		u.kept = append(u.kept, buffer[:n]...)
		if err == nil && len(u.kept) > maxReadAhead {
			err = errNotKept
		}
		u.stop, u.ended, more = err, errors.Is(err, io.EOF), err == nil
		u.changed.Broadcast()
		u.mu.Unlock()
	}
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.readKept(p)
	if !errors.Is(err, errNotKept) {
		return n, err
	}
	n, err = u.source.Read(p)
	if errors.Is(err, io.EOF) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.ended = true
	}
	return n, err
}

func (u *upload) readKept(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for u.passed == len(u.kept) && u.stop == nil {
		u.changed.Wait()
	}
	n := copy(p, u.kept[u.passed:])
	u.passed += n
	if n > 0 {
		return n, nil
	}
	return 0, u.stop
}

// Close leaves the source to the server, since a resend may need the rest of it.
func (*upload) Close() error { return nil }

// again waits for the whole body, and returns a copy.
func (u *upload) again() (io.ReadCloser, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for u.stop == nil {
		u.changed.Wait()
	}
	if !errors.Is(u.stop, io.EOF) {
		return nil, u.stop
	}
	return io.NopCloser(bytes.NewReader(u.kept)), nil
}

// unfinished reports whether the client has more to send.
func (u *upload) unfinished() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return !u.ended
}
