package httpadapter

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/gcpsettle/gcpsettle/internal/readahead"
)

// maxReplay is how much of a request body without GetBody is kept for a resend.
const maxReplay = 1 << 20

var (
	errNoReplay   = errors.New("the request body cannot be read again")
	errUnfinished = errors.New("the rest of the request body has not been sent")
	errSuperseded = errors.New("the request body has passed to a later attempt")
)

// A replay keeps a request body as it streams to the first attempt, so that a
// later attempt can start again. It never reads ahead, since the body's writer
// may be waiting for the response.
type replay struct {
	source  io.ReadCloser
	length  int64 // as the request states it; 0 or less if it does not
	closing sync.Once
	turn    chan struct{} // held while reading, as an earlier attempt may still be

	mu       sync.Mutex
	kept     []byte
	end      error // what the source ended with
	overflow bool
	current  *replayReader
	released bool // no attempt will follow
}

type replayReader struct {
	replay *replay
	at     int
	closed bool
}

func newReplay(source io.ReadCloser, length int64) *replay {
	return &replay{source: source, length: length, turn: make(chan struct{}, 1)}
}

// open returns the body from its start, and cuts off any earlier reader.
func (r *replay) open() (io.ReadCloser, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.overflow || r.end != nil && r.end != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		return nil, errNoReplay
	}
	r.current = &replayReader{replay: r}
	return r.current, nil
}

// look returns as much of the body as has been sent, and then an error unless that
// is all. It waits for nothing, and leaves the present attempt's reader alone.
func (r *replay) look() (io.ReadCloser, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	end := errUnfinished
	if !r.overflow && (r.end == io.EOF || r.length > 0 && int64(len(r.kept)) == r.length) { //nolint:errorlint // A wrapped EOF is a failure.
		end = io.EOF
	}
	return readahead.Of(slices.Clip(r.kept), end), nil
}

// release closes the source as soon as the last attempt has finished with it.
func (r *replay) release() {
	r.change(func() { r.released = true })
}

func (r *replay) change(f func()) {
	r.mu.Lock()
	f()
	done := r.end != nil || r.current.closed && (r.released || r.overflow)
	r.mu.Unlock()
	if done {
		r.closing.Do(func() { _ = r.source.Close() })
	}
}

func (rr *replayReader) Close() error {
	rr.replay.change(func() { rr.closed = true })
	return nil
}

func (rr *replayReader) Read(p []byte) (int, error) {
	r := rr.replay
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if n, err := rr.readKept(p); n > 0 || err != nil {
		return n, err
	}
	n, err := r.source.Read(p)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.end = err
	if rr != r.current {
		r.kept = append(r.kept, p[:n]...)
		return 0, errSuperseded
	}
	if r.overflow = r.overflow || len(r.kept)+n > maxReplay; r.overflow {
		r.kept = nil
	} else {
		r.kept = append(r.kept, p[:n]...)
	}
	rr.at += n
	return n, err
}

func (rr *replayReader) readKept(p []byte) (int, error) {
	r := rr.replay
	r.mu.Lock()
	defer r.mu.Unlock()
	if rr != r.current {
		return 0, errSuperseded
	}
	if rr.at >= len(r.kept) {
		return 0, r.end
	}
	n := copy(p, r.kept[rr.at:])
	rr.at += n
	return n, nil
}
