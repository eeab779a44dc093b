//go:build linux

package bench

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"
)

// A plainCompute plays Compute, and Memorystore over gRPC, and unlike the fake keeps nothing of a call.
type plainCompute struct {
	takes                           time.Duration
	started, lastStart, connections atomic.Int64
}

func (c *plainCompute) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 2 {
		c.serveRPC(w, r)
		return
	} else if strings.HasPrefix(r.URL.Path, "/batch/") {
		c.serveBatch(w, r)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body)
	scope, name, isPoll := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(r.URL.Path, "/wait"), "/disks"), "/operations/")
	left, status := c.takes-time.Since(time.Unix(0, c.lastStart.Load())), "RUNNING"
	switch {
	case isPoll && strings.HasSuffix(r.URL.Path, "/wait"):
		time.Sleep(left)
		status = "DONE"
	case isPoll && left <= 0:
		status = "DONE"
	case !isPoll && r.Method == http.MethodGet:
		_, _ = io.WriteString(w, `{"kind":"compute#diskList"}`)
		return
	case !isPoll:
		name = fmt.Sprintf("operation-1700000000000-60a1b2c3d4e5f-0a1b2c3d-%08x", c.started.Add(1))
		c.lastStart.Store(time.Now().UnixNano())
	}
	link := "https://www.googleapis.com" + scope
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"kind":"compute#operation","id":"1234567890123456789","name":%q,"zone":%q,"operationType":"insert",`+
		`"targetLink":"%s/disks/data-%s","status":%q,"user":"someone@example.com","progress":0,`+
		`"insertTime":"2026-01-01T00:00:00.000-08:00","selfLink":"%s/operations/%s"}`, name, link, link, name[len(name)-8:], status, link, name)
}

const boundary = "scale"

func (c *plainCompute) serveBatch(w http.ResponseWriter, r *http.Request) {
	var out []byte
	for parts := multipart.NewReader(r.Body, boundary); ; {
		part, err := parts.NextPart()
		if err != nil {
			break
		}
		inner, err := http.ReadRequest(bufio.NewReader(part))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer := httptest.NewRecorder()
		c.ServeHTTP(answer, inner)
		out = fmt.Appendf(out, "--%s\r\nContent-Type: application/http\r\n\r\nHTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n%s\r\n", boundary, answer.Body)
	}
	w.Header().Set("Content-Type", "multipart/mixed; boundary="+boundary)
	_, _ = fmt.Fprintf(w, "%s--%s--\r\n", out, boundary)
}

// serveRPC starts an operation, or says that one is done.
func (c *plainCompute) serveRPC(w http.ResponseWriter, r *http.Request) {
	frame, _ := io.ReadAll(r.Body)
	var request longrunningpb.GetOperationRequest // a create's parent has the same number as the name
	if len(frame) < 5 || proto.Unmarshal(frame[5:], &request) != nil {
		http.Error(w, "that is no request", http.StatusBadRequest)
		return
	}
	op := &longrunningpb.Operation{Name: request.GetName(), Done: strings.HasSuffix(r.URL.Path, "/GetOperation")}
	if !op.Done {
		op.Name += fmt.Sprintf("/operations/operation-1700000000000-60a1b2c3d4e5f-0a1b2c3d-%08x", c.started.Add(1))
	}
	message, _ := proto.Marshal(op)
	w.Header().Set("Content-Type", "application/grpc")
	_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}
