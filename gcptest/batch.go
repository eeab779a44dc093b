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
	"strconv"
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

// answerBatch serves each part as a request of its own, which is how Google counts them
// against quota. All arrive together, so a batch of waits is held no longer than one is.
func (s *Server) answerBatch(r *http.Request, body []byte) (reply, error) {
	parts, err := splitBatch(r, body)
	if err != nil {
		return fail(http.StatusBadRequest, "badRequest", "Failed to parse batch request: %v", err), nil
	}
	var answers []func() (reply, error)
	for _, part := range parts {
		c := parse(part.request, part.body)
		rep, fault := s.act(c)
		answers = append(answers, func() (reply, error) { return s.deliver(c, rep, fault) })
		if fault != nil && fault.Kind != HTTPError && fault.Kind != RateLimit {
			break // The connection goes no further.
		}
	}
	var out bytes.Buffer
	for i, answer := range answers {
		rep, err := answer()
		if err != nil || rep.reset {
			return rep, err
		}
		writePart(&out, parts[i].id, rep)
		if rep.cut {
			return batchReply(out.Bytes(), true), nil
		}
	}
	out.WriteString("--" + batchBoundary + "--\r\n")
	return batchReply(out.Bytes(), false), nil
}

func writePart(out *bytes.Buffer, id string, rep reply) {
	fmt.Fprintf(out, "--%s\r\nContent-Type: application/http\r\n", batchBoundary)
	if id != "" {
		fmt.Fprintf(out, "Content-ID: <response-%s>\r\n", id)
	}
	fmt.Fprintf(out, "\r\nHTTP/1.1 %d %s\r\n", rep.status, http.StatusText(rep.status))
	header := http.Header{"Content-Type": {"application/json; charset=UTF-8"}}
	maps.Copy(header, rep.header)
	header.Set("Content-Length", strconv.Itoa(len(rep.body)))
	_ = header.Write(out) // A buffer takes all that it is given.
	fmt.Fprintf(out, "\r\n%s\r\n", rep.body)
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
