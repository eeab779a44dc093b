package waitarg_test

import (
	"bytes"
	"cmp"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/waitarg"
	"github.com/gcpsettle/gcpsettle/opwatch"
)

const (
	link      = "https://www.googleapis.com/compute/v1/projects/demo/zones/us-central1-a/operations/operation-1"
	computeID = "operation-1700000000000-60a1b2c3d4e5f-0a1b2c3d-4e5f6a7b"
	gkeID     = "operation-1700000000000-0a1b2c3d-0e44-428f-a93b-0a1b2c3d4e5f"
	sqlID     = "0a1b2c3d-8b18-476d-b881-0a1b00000032"
)

func read(scope waitarg.Scope, stdin string, args ...string) (waitarg.Input, error) {
	return waitarg.Read(args, scope, strings.NewReader(stdin), new(opwatch.Watcher))
}

func tokenOf(t *testing.T, link string) string {
	t.Helper()
	op, err := new(opwatch.Watcher).ParseToken(link)
	if err != nil {
		t.Fatal(err)
	}
	return op.Token()
}

// names returns the operations to follow, and the recorded ones with their outcomes.
func names(input waitarg.Input) string {
	var all []string
	for _, item := range input.Items {
		if item.Recorded != nil {
			all = append(all, item.Recorded.Name+":"+string(item.Recorded.Outcome))
		} else {
			all = append(all, item.Operation.Name)
		}
	}
	return strings.Join(all, " ")
}

func TestLinksAndTokensAsPeoplePasteThem(t *testing.T) {
	check := func(pasted, plain string) {
		t.Helper()
		got, err := read(waitarg.Scope{}, "", pasted)
		if err != nil || len(got.Items) != 1 || got.Items[0].Operation.Token() != tokenOf(t, plain) {
			t.Errorf("%q: got %q and %v", pasted, names(got), err)
		}
	}
	for _, plain := range []string{link, tokenOf(t, link)} {
		for _, form := range []string{
			`"X"`, `'X'`, "X/", `"X/",`, `"X"/`, "“X”", "`X`", "<X>", " X\r\n", "\ufeffX", "X\u00a0",
			"X.", "X/.", "(X)", "[X].", "(X.)", `"X."`, "X;", "X?", "X:", "**X**", "[X](X)", `["X"]`,
		} {
			check(strings.ReplaceAll(form, "X", plain), plain)
		}
	}
	check(strings.TrimPrefix(link, "https://"), link)
	check(link+"/?quotaUser=a,b/", link+"?quotaUser=a,b/")
	check("("+link+"?quotaUser=a).", link+"?quotaUser=a")
}

func TestANameOrIDBecomesALink(t *testing.T) {
	type scope = waitarg.Scope
	for _, c := range []struct {
		scope      scope
		word, want string
	}{
		{scope{}, "projects/p/zones/z/operations/" + computeID, "compute/compute/v1/projects/p/zones/z"},
		{scope{Project: "other", Zone: "other"}, "/projects/p/global/operations/1234567890123456789.", "compute/compute/v1/projects/p/global"},
		{scope{}, "projects/p/zones/z/operations/" + gkeID, "container/v1/projects/p/zones/z"},
		{scope{}, "projects/p/operations/" + sqlID, "sqladmin/v1/projects/p"},
		{scope{}, "operations/cp.123", "cloudresourcemanager/v3"},
		{scope{}, "acat.p2-1-" + sqlID, "serviceusage/v1"},
		{scope{API: "run"}, "projects/p/locations/l/operations/" + sqlID, "run/v2/projects/p/locations/l"},
		{scope{API: "aiplatform"}, "projects/p/locations/us-east1/models/m/operations/1", "us-east1-aiplatform/v1/projects/p/locations/us-east1/models/m"},
		{scope{Project: "p", Zone: "us-central1-a"}, computeID, "compute/compute/v1/projects/p/zones/us-central1-a"},
		{scope{Project: "projects/p", Region: "US-Central1"}, computeID, "compute/compute/v1/projects/p/regions/us-central1"},
		{scope{Project: "example.com:p", Global: true}, computeID, "compute/compute/v1/projects/example.com:p/global"},
		{scope{API: "compute/beta", Project: "p", Location: "us-east1-b"}, "x", "compute/compute/beta/projects/p/zones/us-east1-b"},
		{scope{Project: "p", Zone: "us-central1-a"}, gkeID, "container/v1/projects/p/locations/us-central1-a"},
		{scope{Project: "p"}, sqlID, "sqladmin/v1/projects/p"},
		{scope{API: "SQL", Project: "p", Region: "r"}, sqlID, "sqladmin/v1/projects/p"},
		{scope{API: "redis.googleapis.com", Project: "p", Region: "r"}, computeID, "redis/v1/projects/p/locations/r"},
		{scope{API: "brandnew.googleapis.com/v2"}, "projects/p/databases/(default)/operations/x", "brandnew/v2/projects/p/databases/(default)"},
		{scope{API: "dataproc", Project: "p", Region: "us-east1"}, sqlID, "us-east1-dataproc/v1/projects/p/regions/us-east1"},
	} {
		host, parent, _ := strings.Cut(c.want, "/")
		id := strings.TrimSuffix(c.word[strings.LastIndex(c.word, "/")+1:], ".")
		got, err := read(c.scope, "", c.word)
		if want := "https://" + host + ".googleapis.com/" + parent + "/operations/" + id; err != nil || got.Items[0].Link != want {
			t.Errorf("%q with %+v: got %+v and %v, want %s", c.word, c.scope, got.Items, err, want)
		}
	}
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	for _, form := range []string{
		"A\nB\n", "\ufeffA\r\n\r\nB", "A\rB\r", "A B", "A,B", "A;\tB", `["A","B"]`, "# today\n- A\n- B.", "1. A\n2) B\n", "[\n \"A\",\n \"B\"\n]",
	} {
		text := strings.NewReplacer("A", link, "B", tokenOf(t, link+"0")).Replace(form)
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{text, wide} {
			if got, err := read(waitarg.Scope{}, saved, "-"); err != nil || names(got) != "operation-1 operation-10" {
				t.Errorf("%q: got %q and %v", form, names(got), err)
			}
		}
	}
}

func TestAReportGivesWhatIsUnfinishedAndWhatFailed(t *testing.T) {
	var out bytes.Buffer
	if err := report.WriteJSON(&out, report.NewRun(report.Command{}, report.Calls{}, []report.Noted{
		{Operation: report.Operation{Name: "done", Outcome: report.Succeeded}},
		{Operation: report.Operation{Name: "mended", Outcome: report.Failed}, MadeGood: true},
		{Operation: report.Operation{Name: "seen", Outcome: report.Failed}, Seen: true},
		{Operation: report.Operation{Name: "lost", Outcome: report.Unfinished}},
		{Operation: report.Operation{Outcome: report.Unfinished, Token: tokenOf(t, link)}},
	}, false)); err != nil {
		t.Fatal(err)
	}
	const each = "seen:failed lost:unfinished operation-1"
	saved := out.String()
	for text, want := range map[string]string{
		saved:                                   each,
		strings.ReplaceAll(saved, "\n", "\r\n"): each,
		strings.Join(strings.Fields(saved), ""): each,
		"Apply complete!" + saved:               each,
		"{\n  \"version\": 4\n}\n" + saved:      each,
		"```json\n" + saved + "```\n":           each,
		saved + saved:                           each + " " + each,
		link + "0\n" + saved:                    "operation-10 " + each,
	} {
		got, err := read(waitarg.Scope{}, text, "-")
		if err != nil || names(got) != want {
			t.Fatalf("%s: got %q and %v", text, names(got), err)
		}
		if note := got.Notes[len(got.Notes)-1]; note != "stdin has 2 operations unfinished; 1 had failed, and 2 had succeeded or been made good" {
			t.Errorf("got the note %q", note)
		}
	}
}

func TestWhatCannotBeReadSaysWhy(t *testing.T) {
	type scope = waitarg.Scope
	foreign, _ := (&opwatch.Watcher{Endpoint: "https://example.com"}).ParseToken(link)
	const empty = `{"version":1,"operations":[]}`
	for _, c := range []struct {
		scope            scope
		arg, stdin, want string
	}{
		{arg: "secret", want: "argument 1: this is neither a file nor"},
		{arg: " ", want: "names no operation"},
		{arg: "absent.json", want: "absent.json: "},
		{arg: link + "...", want: "ellipsis"},
		{arg: link + link, want: "two links run together"},
		{arg: "https://console.cloud.google.com/compute/operations/x?key=secret", want: "not a Google API host"},
		{arg: "www.googleapis.com.example.com/v1/operations/x", want: "add --api"},
		{arg: "https://compute.googleapis.com/compute/v1/projects/p/zones/z/disks/d?key=secret", want: "a link looks like"},
		{arg: computeID, want: "compute needs --project and one of --zone, --region and --global"},
		{arg: gkeID, want: "container needs --project and --location"},
		{arg: "projects/p/locations/l/operations/" + computeID, want: "add --api"},
		{scope: scope{Project: "p", Location: "l"}, arg: computeID, want: "add --api"},
		{scope: scope{Project: "p", Region: "r"}, arg: sqlID, want: "add --api"},
		{scope: scope{API: "run"}, arg: "projects/p/../q/operations/x", want: "not the URL of an operation"},
		{scope: scope{API: "dns"}, arg: "12", want: "whole link"},
		{scope: scope{API: "example.com/"}, arg: "x", want: "--api takes"},
		{scope: scope{API: "reddis"}, arg: "x", want: "--api takes"},
		{scope: scope{Project: "p/zones/z"}, arg: "x", want: "--project takes"},
		{scope: scope{Zone: "z", Region: "r"}, arg: "x", want: "only one of"},
		{stdin: "\n", want: "stdin: it is empty"},
		{stdin: "# later\n", want: "names no operation"},
		{stdin: link + "\n\nsecret\n", want: "stdin: line 3: this is neither"},
		{stdin: "PK\x03\x04\x00", want: "not text"},
		{stdin: strings.Repeat("x", 1<<20+1), want: "over 1 MiB"},
		{stdin: `{"version":1,"operations":[`, want: "cut short"},
		{stdin: empty + link, want: "not valid JSON"},
		{stdin: `{"version":2,"operations":{}}`, want: "upgrade"},
		{stdin: `{"version":1}`, want: "not a report"},
		{stdin: `[{"selfLink":"` + link + `"}]`, want: "give its selfLink"},
		{stdin: `{"version":1,"operations":[{"outcome":"done"}]}`, want: "operation 1: its outcome"},
		{stdin: `{"version":1,"operations":[{"outcome":"unfinished","token":"` + foreign.Token() + `"}]}`, want: "not a Google API host"},
	} {
		_, err := read(c.scope, c.stdin, cmp.Or(c.arg, "-"))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q %.80q: got %v, want %q", c.arg, c.stdin, err, c.want)
		}
	}
	if _, err := read(scope{}, empty, "-", "-"); err == nil || !strings.Contains(err.Error(), "give - once") {
		t.Errorf("stdin twice: got %v", err)
	}
	if _, err := waitarg.Read([]string{"-"}, scope{}, endless{}, new(opwatch.Watcher)); err == nil || !strings.Contains(err.Error(), "over 128 MiB") {
		t.Errorf("endless input: got %v", err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

// FuzzRead holds that no text or flag leads a poll away from Google.
func FuzzRead(f *testing.F) {
	f.Add(link+".", "", "", "")
	f.Add(computeID, "", "p", "us-east1")
	f.Add("projects/p/locations/us-east1/operations/1", "aiplatform/v1", "", "")
	f.Fuzz(func(t *testing.T, text, api, project, region string) {
		got, _ := read(waitarg.Scope{API: api, Project: project, Region: region}, text, "-")
		for _, item := range got.Items {
			u, err := url.Parse(item.Link)
			if item.Link != "" && (err != nil || u.Scheme != "https" || !strings.HasSuffix(strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), ".googleapis.com")) {
				t.Errorf("it would ask %q", item.Link)
			}
		}
	})
}
