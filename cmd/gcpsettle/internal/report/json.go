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
	// An encoder holds its whole text several times over, so a run's operations go one by one.
	var operations []Noted
	if run, ok := any(&r).(*Run); ok && len(run.Operations) > 0 {
		operations, run.Operations = run.Operations, []Noted{}
	}
	frame, err := encode(r, "")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w) // Flush returns any error
	if operations != nil {
		before, after, _ := bytes.Cut(frame, []byte("[]")) // only numbers come before it
		_, _ = out.Write(before)
		separator := "["
		for i := range operations {
			one, err := encode(&operations[i], indent+indent)
			if err != nil {
				return err
			}
			_, _ = out.WriteString(separator + "\n" + indent + indent + string(bytes.TrimSpace(one)))
			separator = ","
		}
		_, _ = out.WriteString("\n" + indent + "]")
		frame = after
	}
	_, _ = out.Write(frame)
	return out.Flush()
}

func encode[T any](value T, prefix string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent(prefix, indent)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return inertJSON(text.Bytes()), err
}
