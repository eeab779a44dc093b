package gcptest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
)

const batchBoundary = "batch_gcptest"

// batchPart is one of the requests that gcloud sends together.
type batchPart struct {
	id      string
	request *http.Request
	body    []byte
}

func isBatch(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.HasPrefix(r.URL.Path+"/", "/batch/")
}

// answerBatch serves each part in turn as a request of its own, which is how
// Google counts them against quota.
func (s *Server) answerBatch(r *http.Request, body []byte) (reply, error) {
	parts, err := splitBatch(r, body)
	if err != nil {
		return fail(http.StatusBadRequest, "badRequest", "Failed to parse batch request: %v", err), nil
	}
	var out []byte
	for _, part := range parts {
		rep, err := s.answer(part.request, part.body)
		if err != nil || rep.reset {
			return rep, err
		}
		out = fmt.Appendf(out, "--%s\r\nContent-Type: application/http\r\nContent-ID: <response-%s>\r\n\r\n"+
			"HTTP/1.1 %d %s\r\nContent-Type: application/json; charset=UTF-8\r\nContent-Length: %d\r\n\r\n%s\r\n",
			batchBoundary, part.id, rep.status, http.StatusText(rep.status), len(rep.body), rep.body)
		if rep.cut {
			return batchReply(out, true), nil
		}
	}
	return batchReply(append(out, "--"+batchBoundary+"--\r\n"...), false), nil
}

func batchReply(body []byte, cut bool) reply {
	header := http.Header{"Content-Type": {"multipart/mixed; boundary=" + batchBoundary}}
	return reply{status: http.StatusOK, header: header, body: body, cut: cut}
}

func splitBatch(r *http.Request, body []byte) ([]batchPart, error) {
	_, params, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if err != nil {
		return nil, err
	}
	var parts []batchPart
	for reader := multipart.NewReader(bytes.NewReader(body), params["boundary"]); ; {
		part, err := reader.NextPart()
		if errors.Is(err, io.EOF) && len(parts) > 0 {
			return parts, nil
		}
		if err != nil {
			return nil, err
		}
		// The blank line ends the header of a part that has no body.
		text := bufio.NewReader(io.MultiReader(part, strings.NewReader("\r\n\r\n")))
		inner, err := http.ReadRequest(text)
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(text) // A part need not state its length.
		if err != nil {
			return nil, err
		}
		header := r.Header.Clone()
		header.Del("Content-Type")
		header.Del("Content-Length")
		maps.Copy(header, inner.Header)
		inner.Header, inner.Host = header, r.Host
		id := strings.Trim(part.Header.Get("Content-Id"), "<>")
		parts = append(parts, batchPart{id, inner.WithContext(r.Context()), bytes.TrimSpace(content)})
	}
}
