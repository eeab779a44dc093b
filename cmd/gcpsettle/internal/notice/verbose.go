package notice

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/redact"
	"github.com/gcpsettle/gcpsettle/internal/refusal"
)

const stamp = "15:04:05.000"

// Logger returns a logger that prints every record, with its time in UTC.
func (p *Printer) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(logLines{p}, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			switch {
			case a.Key == slog.TimeKey, a.Key == slog.LevelKey:
				return slog.Attr{}
			case a.Value.Kind() == slog.KindTime:
				return slog.String(a.Key, a.Value.Time().UTC().Format(time.TimeOnly))
			case a.Value.Kind() == slog.KindDuration:
				return slog.Duration(a.Key, a.Value.Duration().Round(time.Millisecond))
			}
			return a
		},
	}))
}

// logLines gets one record in each write.
type logLines struct{ printer *Printer }

func (w logLines) Write(line []byte) (int, error) {
	w.printer.log(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (p *Printer) log(text string) { p.Print(time.Now().UTC().Format(stamp) + " " + redact.Text(text)) }

// Requests returns base with a line for each request. The line has no query or header,
// since those can hold a credential.
func (p *Printer) Requests(base http.RoundTripper) http.RoundTripper { return &requestLines{p, base} }

type requestLines struct {
	printer *Printer
	base    http.RoundTripper
}

func (r *requestLines) RoundTrip(req *http.Request) (*http.Response, error) {
	start := time.Now()
	resp, err := r.base.RoundTrip(req)
	var answer string
	if err != nil {
		answer = refusal.TextOf(err)
	} else {
		answer = fmt.Sprint(resp.StatusCode)
	}
	line := fmt.Sprintf("%s %s%s: %s in %v", req.Method, req.URL.Host, req.URL.EscapedPath(), answer, time.Since(start).Round(time.Millisecond))
	r.printer.log(redact.Text(line, redact.Request{Query: req.URL.RawQuery, Header: req.Header}))
	return resp, err
}
