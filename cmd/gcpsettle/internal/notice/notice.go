// Package notice writes gcpsettle's own lines on a stderr that it shares with a
// child. They are whole lines, since redrawing would erase the child's output.
package notice

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
)

// maxWarnings is for each hour. It keeps a broken network from burying the child's output.
const maxWarnings = 10

// A Printer writes lines. It is safe for concurrent use.
type Printer struct {
	mu     sync.Mutex
	out    io.Writer
	warned map[string]bool
	since  time.Time // when the first of those was printed
}

// NewPrinter returns a printer that writes to out.
func NewPrinter(out io.Writer) *Printer { return &Printer{out: out, warned: map[string]bool{}} }

// Print writes each text as one line.
func (p *Printer) Print(texts ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, text := range texts {
		_, _ = fmt.Fprintln(p.out, "gcpsettle:", OneLine(text)) // there is nowhere else to complain
	}
}

// Warn prints a text unless it has been printed lately.
func (p *Printer) Warn(text string) { p.once(text, text) }

func (p *Printer) once(topic, text string) {
	p.mu.Lock()
	if time.Since(p.since) > time.Hour {
		p.since = time.Now()
		clear(p.warned)
	}
	fresh := !p.warned[topic] && len(p.warned) < maxWarnings
	if fresh {
		p.warned[topic] = true
	}
	p.mu.Unlock()
	if fresh {
		p.Print(text)
	}
}

// OneLine replaces line breaks and terminal controls with spaces, and breaks up
// what GitHub Actions would take for a command in the middle of a line.
func OneLine(text string) string {
	return report.Inert(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}
