// Package waitarg reads the arguments of gcpsettle wait: links, tokens and names as
// people paste them, and files of those or of a report. It sends nothing.
//
// It never passes over a word that it cannot read, since the wait would then succeed
// without that operation. Its errors do not repeat the word, which may hold an API key.
package waitarg

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

// The limits have room for the report of a run with 100,000 operations.
const (
	maxFileMiB = 128
	maxItems   = 100_000
	maxLine    = 1 << 20
)

// Input is all that the arguments name.
type Input struct {
	Items []Item
	// Missing is what an earlier wait did not find.
	Missing []report.Missing
	// Notes say what each report held.
	Notes []string
}

// An Item is an operation to follow, or one whose outcome is Recorded.
type Item struct {
	Operation opwatch.Operation
	// Link is its URL without any query. It is empty for a token.
	Link string
	// Guessed says that only the form of its name chose the API.
	Guessed bool
	// Recorded is a report's entry that stands, and that no poll can change.
	Recorded *report.Operation
}

type reader struct {
	Input
	watcher *opwatch.Watcher
	scope   Scope
	stdin   io.Reader
}

// Read reads every argument. The watcher decides which hosts may be asked.
func Read(args []string, scope Scope, stdin io.Reader, watcher *opwatch.Watcher) (Input, error) {
	scope, err := scope.clean()
	if err != nil {
		return Input{}, err
	}
	r := reader{watcher: watcher, scope: scope, stdin: stdin}
	for i, arg := range args {
		source := fmt.Sprint("argument ", i+1)
		switch {
		case arg == "-":
			source, err = "stdin", r.readStdin()
		case isFile(arg):
			source, err = arg, r.readFile(arg)
		default:
			err = r.readList(arg)
		}
		if err != nil {
			return Input{}, fmt.Errorf("%s: %w", source, err)
		}
	}
	return r.Input, nil
}

// isFile reports whether an argument names a file, or is plainly meant to.
func isFile(arg string) bool {
	if strings.Contains(arg, "://") {
		return false
	}
	_, err := os.Stat(arg)
	return err == nil || slices.Contains([]string{".json", ".txt"}, strings.ToLower(filepath.Ext(arg)))
}

func (r *reader) readStdin() error {
	stdin := r.stdin
	if stdin == nil {
		return errors.New("it can be read only once; give - once")
	}
	r.stdin = nil
	return r.readAll("stdin", stdin)
}

func (r *reader) readFile(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return withoutPath(err)
	}
	defer func() { _ = file.Close() }()
	return r.readAll(name, file)
}

func withoutPath(err error) error {
	var pathErr *os.PathError
	if errors.As(err, &pathErr) {
		return pathErr.Err
	}
	return err
}

func (r *reader) readAll(source string, from io.Reader) error {
	// PowerShell's ">" writes UTF-16.
	decoded := transform.NewReader(from, unicode.BOMOverride(transform.Nop))
	var all strings.Builder
	if _, err := io.Copy(&all, io.LimitReader(decoded, maxFileMiB<<20+1)); err != nil {
		return withoutPath(err)
	}
	if all.Len() > maxFileMiB<<20 {
		return fmt.Errorf("it is over %d MiB; give a report, or a list of links and tokens", maxFileMiB)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(all.String())
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("it is empty, as a report is until its run has ended")
	case strings.ContainsRune(text, 0):
		return errors.New("it is not text; save it as UTF-8")
	case holdsReport(text):
		return r.readReports(source, text)
	}
	return r.readList(text)
}

// listMarker is a bullet or a number that starts a line.
var listMarker = regexp.MustCompile(`^([-*•]|\d{1,6}[.)])\s`)

// readList reads operations that are apart by spaces, commas or lines. A line that starts with # is a comment.
func (r *reader) readList(text string) error {
	before, number := len(r.Items), 0
	for line := range strings.Lines(text) {
		number++
		if err := r.readLine(strings.TrimSpace(line)); err != nil {
			if strings.Contains(strings.TrimSpace(text), "\n") {
				return fmt.Errorf("line %d: %w", number, err)
			}
			return err
		}
	}
	if len(r.Items) == before {
		return errors.New("it names no operation")
	}
	return nil
}

func (r *reader) readLine(line string) error {
	if len(line) > maxLine {
		return errors.New("the line is over 1 MiB; give one link or token on each line")
	}
	if strings.HasPrefix(line, "#") {
		return nil
	}
	for _, word := range words(listMarker.ReplaceAllString(line, "")) {
		item, err := r.parse(word)
		if err != nil {
			return err
		}
		if err := r.add(item); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) add(item Item) error {
	if len(r.Items) == maxItems {
		return fmt.Errorf("there are over %d operations; wait for them in parts", maxItems)
	}
	r.Items = append(r.Items, item)
	return nil
}

var (
	tokenStart = regexp.MustCompile(`^gcpsettle\d+\.`)
	googleHost = regexp.MustCompile(`^[a-z0-9.-]+\.googleapis\.com(:443)?/`)
)

// parse reads one link, token or name.
func (r *reader) parse(word string) (item Item, err error) {
	switch {
	case isShortened(word):
		return Item{}, errors.New("it is cut short by an ellipsis; copy all of it")
	case tokenStart.MatchString(word):
		item.Operation, err = r.watcher.ParseToken(word)
		return item, err
	case googleHost.MatchString(word):
		word = "https://" + word
	case !strings.Contains(word, "://"):
		word, item.Guessed, err = r.scope.link(word)
		if err != nil {
			return Item{}, err
		}
	}
	if strings.Count(word, "://") > 1 {
		return Item{}, errors.New("two links run together; put a space between them")
	}
	item.Link, _, _ = strings.Cut(word, "?")
	item.Operation, err = r.watcher.ParseToken(word)
	if err != nil {
		return Item{}, fmt.Errorf("%w; %s", err, linkForm)
	}
	return item, nil
}
