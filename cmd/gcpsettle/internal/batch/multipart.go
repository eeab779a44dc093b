package batch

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
	"net/textproto"
	"slices"
	"strings"
)

// A section is one part of a multipart body. Its text is a request or an answer in HTTP's own syntax.
type section struct {
	header textproto.MIMEHeader
	text   []byte
}

func (s section) id() string { return s.header.Get("Content-Id") }

// answerID returns the Content-ID that Google gives the answer to a section.
func (s section) answerID() string {
	if inner, bracketed := strings.CutPrefix(s.id(), "<"); bracketed {
		return "<response-" + inner
	}
	return "response-" + s.id()
}

// bareID is the same for a request and its answer.
func bareID(id string) string { return strings.TrimPrefix(strings.Trim(id, "<>"), "response-") }

// A message is what a section holds. It need not state its length, or end its header with a blank line.
type message struct {
	line   string
	header http.Header
	body   []byte
}

func (s section) message() (m message, err error) {
	source := bytes.NewReader(s.text)
	text := textproto.NewReader(bufio.NewReaderSize(source, 256)) // a batch has up to a thousand of these
	m.line, err = text.ReadLine()
	if err != nil {
		return m, err
	}
	header, err := text.ReadMIMEHeader()
	if err != nil && !errors.Is(err, io.EOF) {
		return m, err
	}
	m.header, m.body = http.Header(header), s.text[len(s.text)-source.Len()-text.R.Buffered():]
	return m, nil
}

func boundaryOf(header http.Header) string {
	_, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return params["boundary"]
}

// split returns the sections of a multipart body as far as they are whole, and an error unless that is all of them.
func split(body io.Reader, boundary string) (sections []section, err error) {
	var text bytes.Buffer
	for reader := multipart.NewReader(body, boundary); ; {
		part, err := reader.NextPart()
		if err == io.EOF { // A wrapped EOF is a body that lacks its last boundary.
			return sections, nil
		} else if err != nil {
			return sections, err
		}
		text.Reset()
		if _, err := text.ReadFrom(part); err != nil {
			return sections, err
		}
		sections = append(sections, section{part.Header, bytes.Clone(text.Bytes())})
	}
}

// join is the reverse of split. It keeps a client's boundary, which package multipart may refuse.
func join(sections []section, boundary string) []byte {
	size := 0
	for _, s := range sections {
		size += len(s.text) + len(boundary) + 128
	}
	out := make([]byte, 0, size)
	for _, s := range sections {
		out = fmt.Appendf(out, "--%s\r\n", boundary)
		// Some clients look for these two in this order and spelling.
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(s.header))) {
			for _, value := range s.header[name] {
				out = fmt.Appendf(out, "%s: %s\r\n", strings.Replace(name, "Content-Id", "Content-ID", 1), value)
			}
		}
		out = append(append(append(out, "\r\n"...), s.text...), "\r\n"...)
	}
	return fmt.Appendf(out, "--%s--\r\n", boundary)
}
