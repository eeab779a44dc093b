package otel_test

import (
	"context"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// facts is a set of statements, such as "event gcpsettle.resend has gcpsettle.quota".
type facts map[string]bool

func (f facts) add(words ...string) { f[strings.Join(words, " ")] = true }

func wantSame(t *testing.T, documented, actual facts) {
	t.Helper()
	for _, fact := range slices.Sorted(maps.Keys(actual)) {
		if !documented[fact] {
			t.Errorf("the docs lack: %s", fact)
		}
	}
	for _, fact := range slices.Sorted(maps.Keys(documented)) {
		if !actual[fact] {
			t.Errorf("only the docs have: %s", fact)
		}
	}
}

// table returns the cells of the table under a heading, without backquotes.
func table(t *testing.T, heading string) (rows [][]string) {
	t.Helper()
	page, err := os.ReadFile("../docs/telemetry.md")
	must(t, err)
	_, section, _ := strings.Cut(strings.ReplaceAll(string(page), "\r", ""), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	for line := range strings.Lines(section) {
		if strings.HasPrefix(line, "| `") {
			cells := strings.Split(strings.ReplaceAll(line, "`", ""), "|")[1:]
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
			rows = append(rows, cells)
		}
	}
	if len(rows) == 0 {
		t.Fatalf("no table under %q", heading)
	}
	return rows
}

func list(cell string) []string { return strings.Fields(strings.ReplaceAll(cell, ",", " ")) }

// everything makes all that can be reported happen, and shows each rig to visit.
func everything(t *testing.T, visit func(*rig)) {
	runs := []func(*rig){
		func(r *rig) { _ = longAndNoisy(r.t.Context(), r) },
		func(r *rig) { _ = leaks["an operation's progress"].provoke(r.t.Context(), r) },
		func(r *rig) {
			r.cloud.Inject(polls, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
			must(r.t, r.insertDisk(r.t.Context(), "data"))
		},
		func(r *rig) {
			time.AfterFunc(5*time.Second, r.cloud.LimitOperations(gcptest.Match{}, 0))
			ctx, cancel := context.WithTimeout(r.t.Context(), time.Hour)
			defer cancel()
			must(r.t, r.insertDisk(ctx, "data"))
		},
		func(r *rig) {
			r.cloud.Inject(gcptest.Match{}, gcptest.Fault{
				Kind: gcptest.HTTPError, Status: 400, Times: 1, Body: `{"error":{"details":[{"violations":[{"type":"KEY_PENDING_GENERATION"}]}]}}`,
			})
			must(r.t, r.insertDisk(r.t.Context(), "data"))
		},
		func(r *rig) {
			r.cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: time.Minute})
			ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Second)
			defer cancel()
			_ = r.insertDisk(ctx, "data")
			must(r.t, r.insertDisk(r.t.Context(), "data"))
		},
	}
	for _, e := range endings {
		runs = append(runs, func(r *rig) { _ = e.run(r.t.Context(), r) })
	}
	for _, run := range runs {
		inBubble(t, func(_ *testing.T, r *rig) {
			run(r)
			visit(r)
		})
	}
}

func TestDocsListWhatIsReported(t *testing.T) {
	documented, actual := facts{}, facts{}
	for _, row := range table(t, "Spans") {
		documented.add("span", row[0], "is", row[1])
	}
	for _, row := range table(t, "Outcomes") {
		documented.add("outcome", row[0], "has status", row[1])
	}
	for _, row := range table(t, "Span attributes") {
		documented.add("span attribute", row[0])
	}
	for _, row := range table(t, "Events") {
		for _, key := range list(row[1]) {
			documented.add("event", row[0], "has", key)
		}
	}
	for _, row := range table(t, "Metrics") {
		for _, key := range list(row[3]) {
			documented.add(row[1], row[0], "in", row[2], "has", key)
		}
	}
	for _, row := range table(t, "Logs") {
		for _, level := range list(row[1]) {
			documented.add("log", row[0], "at", level)
		}
		for _, field := range append(list(row[2]), "service", "method", "project", "location") {
			documented.add("log", row[0], "has", field)
		}
	}
	closure := table(t, "The limiter's logs")[0] // the others need a store
	documented.add("log", closure[0], "at", closure[1])
	for _, field := range list(closure[2]) {
		documented.add("log", closure[0], "has", field)
	}

	everything(t, func(r *rig) {
		for _, s := range r.spans() {
			attrs := valuesOf(s.Attributes)
			pattern := strings.NewReplacer(attrs["gcp.client.service"], "{gcp.client.service}", attrs["gcpsettle.method"], "{gcpsettle.method}")
			actual.add("span", pattern.Replace(s.Name), "is", s.SpanKind.String())
			actual.add("outcome", attrs["gcpsettle.outcome"], "has status", strings.ToLower(s.Status.Code.String()))
			for key := range attrs {
				actual.add("span attribute", key)
			}
			for _, e := range s.Events {
				for key := range valuesOf(e.Attributes) {
					actual.add("event", e.Name, "has", key)
				}
			}
		}
		for _, p := range r.points() {
			for key := range valuesOf(p.attrs) {
				actual.add(p.kind, p.metric, "in", p.unit, "has", key)
			}
		}
		for line := range strings.Lines(r.logs.String()) {
			var head struct{ Msg, Level string }
			var fields map[string]json.RawMessage
			must(r.t, json.Unmarshal([]byte(line), &head))
			must(r.t, json.Unmarshal([]byte(line), &fields))
			actual.add("log", head.Msg, "at", strings.ToLower(head.Level))
			for field := range fields {
				if field != "time" && field != "level" && field != "msg" {
					actual.add("log", head.Msg, "has", field)
				}
			}
		}
	})
	wantSame(t, documented, actual)
}

// inspect walks the code of the library's packages, without their tests.
func inspect(t *testing.T, visit func(ast.Node), dirs ...string) {
	for _, dir := range dirs {
		paths, err := filepath.Glob(filepath.Join("..", dir, "*.go"))
		must(t, err)
		for _, path := range paths {
			if !strings.HasSuffix(path, "_test.go") {
				file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
				must(t, err)
				for node := range ast.Preorder(file) {
					visit(node)
				}
			}
		}
	}
}

func literal(node ast.Node) string {
	if lit, ok := node.(*ast.BasicLit); ok && lit.Kind == token.STRING {
		text, _ := strconv.Unquote(lit.Value)
		return text
	}
	return ""
}

var logsAMessage = regexp.MustCompile(`^(log|logOperation|Log|LogAttrs|(Debug|Info|Warn|Error)(Context)?)$`)

// This finds what no scenario provokes.
func TestDocsListWhatIsInTheCode(t *testing.T) {
	documented, actual := facts{}, facts{}
	for heading, kind := range map[string]string{
		"Logs": "log", "The limiter's logs": "log", "Outcomes": "Outcome", "Causes of a resend": "Kind",
	} {
		for _, row := range table(t, heading) {
			documented.add(kind, row[0])
		}
	}
	for heading, column := range map[string]int{"Span attributes": 0, "Events": 1, "Metrics": 3} {
		for _, row := range table(t, heading) {
			for _, name := range append(list(row[column]), row[0]) {
				documented.add("name", name)
			}
		}
	}

	inspect(t, func(node ast.Node) {
		if call, ok := node.(*ast.CallExpr); ok {
			if method, ok := call.Fun.(*ast.SelectorExpr); ok && logsAMessage.MatchString(method.Sel.Name) {
				if i := slices.IndexFunc(call.Args, func(arg ast.Expr) bool { return literal(arg) != "" }); i >= 0 {
					actual.add("log", literal(call.Args[i]))
				}
			}
		}
	}, "transport", "opwatch", "ratelimit", "ratelimit/*")
	inspect(t, func(node ast.Node) {
		if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 && literal(spec.Values[0]) != "" {
			if kind, ok := spec.Type.(*ast.Ident); ok && (kind.Name == "Outcome" || kind.Name == "Kind") {
				actual.add(kind.Name, literal(spec.Values[0]))
			}
		}
	}, "internal/observe", "internal/refusal")
	dotted := regexp.MustCompile(`^[a-z_]+(\.[a-z_]+)+$`)
	inspect(t, func(node ast.Node) {
		if dotted.MatchString(literal(node)) {
			actual.add("name", literal(node))
		}
	}, "otel")
	wantSame(t, documented, actual)
}
