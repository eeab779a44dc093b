package rejoin

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/internal/apicall"
)

// subjectOf takes "VERB service/path [body]".
func subjectOf(t *testing.T, call string) *Subject {
	t.Helper()
	parts := strings.SplitN(call+" ", " ", 3)
	u, err := url.Parse("https://" + strings.Replace(parts[1], "/", ".googleapis.com/", 1))
	if err != nil {
		t.Fatal(err)
	}
	d := apicall.Describe(apicall.Request{Verb: parts[0], URL: u, GetBody: func() (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(parts[2])), nil
	}})
	return SubjectOf(&d)
}

func always() bool { return true }

// leave makes a change whose caller gives up, and returns its identity.
func leave(m *Memory, subject *Subject, name string, answer []byte) Identity {
	id := Identity{Head: sha256.Sum256([]byte(name))}
	m.Leave(m.Accept(nil, subject, always), Leftover{Identity: id, Answer: answer, Operation: name, Expires: time.Now().Add(time.Hour)})
	return id
}

func TestWhichChangesEndARecord(t *testing.T) {
	const (
		zone    = "compute/compute/v1/projects/p/zones/z"
		resetVM = "POST " + zone + "/instances/vm/reset"
		repos   = "artifactregistry/v1/projects/p/locations/l/repositories"
		dns     = "dns/dns/v1/projects/p/managedZones"
		sql     = "sqladmin/v1/projects/p/instances"
		cloneDB = "POST " + sql + `/db/clone {"cloneContext":{"destinationInstanceName":"copy"}}`
		bulk    = "POST compute/compute/v1/projects/p/regions/us-east1/instances/bulkInsert {}"
	)
	for name, tc := range map[string]struct {
		left, next string
		ends       bool
	}{
		"a delete of the VM":                 {resetVM, "DELETE " + zone + "/instances/vm", true},
		"one by the project's number":        {resetVM, "DELETE compute/compute/v1/projects/123/zones/z/instances/vm", true},
		"one in another version":             {resetVM, "POST compute/compute/beta/projects/p/zones/z/instances/vm/stop", true},
		"a batch":                            {resetVM, "POST compute/batch/compute/v1", true},
		"a bulk insert":                      {"DELETE " + zone + "/instances/vm", "POST " + zone + "/instances/bulkInsert {}", true},
		"a delete of a disk's new snapshot":  {"POST " + zone + `/disks/d/createSnapshot {"name":"s"}`, "DELETE compute/compute/v1/projects/p/global/snapshots/s", true},
		"a delete of what a query's ID made": {"POST " + repos + "?repositoryId=r {}", "DELETE " + repos + "/r", true},
		"a change of a part":                 {"PATCH " + repos + "/r {}", "DELETE " + repos + "/r/packages/k", true},
		"a DNS change that undoes another":   {"POST " + dns + `/z/changes {"additions":[]}`, "POST " + dns + `/z/changes {"deletions":[]}`, true},
		"a delete of a DNS change's record":  {"POST " + dns + `/z/changes {"additions":[]}`, "DELETE " + dns + "/z/rrsets/www./A", true},
		"a delete of a clone":                {cloneDB, "DELETE " + sql + "/copy", true},
		"a delete in a bulk insert's region": {bulk, "DELETE compute/compute/v1/projects/p/zones/us-east1-b/instances/vm", true},

		"but not a delete in another region":   {bulk, "DELETE compute/compute/v1/projects/p/zones/us-east4-b/instances/vm", false},
		"but not a change of another DNS zone": {"POST " + dns + "/z/changes {}", "POST " + dns + "/other/changes {}", false},
		"but not a delete of another database": {cloneDB, "DELETE " + sql + "/other", false},
		"but not one in another project":       {resetVM, "DELETE compute/compute/v1/projects/q/zones/z/instances/vm", false},
		"but not one in another service":       {"PATCH " + repos + "/r {}", "DELETE " + strings.Replace(repos, "artifactregistry", "dataform", 1) + "/r", false},
		"but not a delete of a sibling":        {"POST " + repos + "?repositoryId=r {}", "DELETE " + repos + "/other", false},
		"but not a create that has no ID":      {"POST " + repos + " {}", "POST " + repos + ` {"description":"d"}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			var m Memory
			id := leave(&m, subjectOf(t, tc.left), "o", []byte("{}"))
			m.Accept(nil, subjectOf(t, tc.next), always)
			if record, _ := m.Claim(id); (record == nil) != tc.ends {
				t.Errorf("ended: %t, want %t", record == nil, tc.ends)
			}
		})
	}
}

func TestTheOldestRecordsMakeRoom(t *testing.T) {
	for name, tc := range map[string]struct{ size, kept int }{
		"by number": {size: 2, kept: maxLeft},
		"by size":   {size: 1 << 20, kept: maxBytes >> 20},
	} {
		t.Run(name, func(t *testing.T) {
			var m Memory
			var ids []Identity
			answer := make([]byte, tc.size)
			for i := range tc.kept + 10 {
				name := fmt.Sprint("r", i)
				ids = append(ids, leave(&m, &Subject{path: []string{"disks", name}}, name, answer))
			}
			if m.Knows(ids[9].Head) || !m.Knows(ids[10].Head) || int(m.records.Load()) != tc.kept {
				t.Errorf("%d records are kept, want the newest %d", m.records.Load(), tc.kept)
			}
		})
	}
}

func TestAnExpiredRecordLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Memory
		id := leave(&m, &Subject{path: []string{"disks", "d"}}, "o", []byte("{}"))
		time.Sleep(time.Hour)
		if record, _ := m.Claim(id); record != nil {
			t.Error("it was claimed")
		}
		if m.InUse() || m.HasLeftovers() || len(m.bySubject)+len(m.byHead)+len(m.byOperation)+m.left.Len()+m.bytes > 0 {
			t.Error("something of it is kept")
		}
	})
}
