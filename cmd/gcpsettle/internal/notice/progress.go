package notice

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

const redraw = 200 * time.Millisecond

// Progress is one line on a terminal that says how a wait is going. It is safe
// for concurrent use.
type Progress struct {
	stop    chan struct{}
	drawing sync.WaitGroup

	mu    sync.Mutex
	ops   []opwatch.Operation
	ended []bool
}

// ShowProgress draws on out until Stop is called, if out is a terminal.
func ShowProgress(out *os.File, ops []opwatch.Operation) *Progress {
	p := &Progress{stop: make(chan struct{}), ops: slices.Clone(ops), ended: make([]bool, len(ops))}
	if term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb" {
		p.drawing.Go(func() { p.draw(out) })
	}
	return p
}

// Update gives the latest state of the i'th operation.
func (p *Progress) Update(i int, op opwatch.Operation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ops[i] = op
}

// End says that the wait for the i'th operation is over.
func (p *Progress) End(i int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended[i] = true
}

// Stop erases the line.
func (p *Progress) Stop() {
	close(p.stop)
	p.drawing.Wait()
}

// draw uses only a carriage return and spaces, which every console understands.
func (p *Progress) draw(out *os.File) {
	ticker := time.NewTicker(redraw)
	defer ticker.Stop()
	start, shown := time.Now(), 0
	for {
		select {
		case <-p.stop:
			_, _ = fmt.Fprintf(out, "\r%*s\r", shown, "")
			return
		case <-ticker.C:
		}
		width, _, _ := term.GetSize(int(out.Fd()))
		line := []rune(OneLine(p.line(time.Since(start))))
		line = line[:min(len(line), max(cmp.Or(width, 80)-1, 0))] // a wrapped line cannot be redrawn
		_, _ = fmt.Fprintf(out, "\r%-*s", shown, string(line))
		shown = len(line)
	}
}

// line describes the first operation that is still awaited.
func (p *Progress) line(waited time.Duration) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := slices.Index(p.ended, false)
	if first < 0 {
		return ""
	}
	words := []string{waited.Round(time.Second).String()}
	if len(p.ops) > 1 {
		done := len(slices.DeleteFunc(slices.Clone(p.ended), func(ended bool) bool { return !ended }))
		words = append(words, fmt.Sprintf("%d/%d done,", done, len(p.ops)))
	}
	op := p.ops[first]
	words = append(words, op.Type, path.Base(cmp.Or(op.Target, op.Name))+":", cmp.Or(op.TargetState, op.Status, "asking"))
	if op.Progress > 0 && !op.Done {
		words = append(words, fmt.Sprintf("%d%%", op.Progress))
	}
	return strings.Join(strings.Fields(strings.Join(append(words, op.Detail), " ")), " ")
}
