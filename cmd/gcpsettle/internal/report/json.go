package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
)

const indent = "  "

// WriteJSON writes a report.
func WriteJSON[R Run | Wait](w io.Writer, r R) error {
	run, ok := any(r).(Run)
	if !ok || len(run.Operations) == 0 {
		return newEncoder(w, "").Encode(r)
	}
	// An encoder holds its whole text several times over, so a run's operations go one by one.
	operations := run.Operations
	run.Operations = []Noted{}
	var frame, one bytes.Buffer
	if err := newEncoder(&frame, "").Encode(run); err != nil {
		return err
	}
	before, after, _ := bytes.Cut(frame.Bytes(), []byte("[]")) // only numbers come before it
	out, encoder := bufio.NewWriter(w), newEncoder(&one, indent+indent)
	_, _ = out.Write(before) // Flush returns any error
	separator := "["
	for i := range operations {
		one.Reset()
		if err := encoder.Encode(&operations[i]); err != nil {
			return err
		}
		_, _ = out.WriteString(separator + "\n" + indent + indent + string(bytes.TrimSpace(one.Bytes())))
		separator = ","
	}
	_, _ = out.WriteString("\n" + indent + "]" + string(after))
	return out.Flush()
}

func newEncoder(w io.Writer, prefix string) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetIndent(prefix, indent)
	encoder.SetEscapeHTML(false)
	return encoder
}
