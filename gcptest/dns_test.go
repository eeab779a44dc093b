package gcptest_test

import (
	"strings"
	"testing"

	"google.golang.org/api/dns/v1"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

func TestADNSZoneTakesWholeChangesOnly(t *testing.T) {
	cloud := new(gcptest.Server)
	svc := must(dns.NewService(t.Context(), option.WithHTTPClient(cloud.Client())))
	equal(t, "zones at first", len(must(svc.ManagedZones.List(project).Do()).ManagedZones), 0)
	for _, name := range []string{"main", "other"} {
		must(svc.ManagedZones.Create(project, &dns.ManagedZone{Name: name, DnsName: name + ".example."}).Do())
	}
	equal(t, "the zone for a domain", must(svc.ManagedZones.List(project).DnsName("other.example.").Do()).ManagedZones[0].Name, "other")
	equal(t, "domain", must(svc.ManagedZones.Get(project, "main").Do()).DnsName, "main.example.")

	type records = []*dns.ResourceRecordSet
	address := func(name, ip string) records {
		return records{{Name: name, Type: "A", Ttl: 60, Rrdatas: []string{ip}}}
	}
	change := func(deletions, additions records) (*dns.Change, error) {
		return svc.Changes.Create(project, "main", &dns.Change{Deletions: deletions, Additions: additions}).Do()
	}
	old, moved := address("api.main.example.", "192.0.2.1"), address("api.main.example.", "192.0.2.2")
	made := must(change(nil, old))
	equal(t, "status", must(svc.Changes.Get(project, "main", made.Id).Do()).Status, "done")

	refused(t, errOf(change(nil, moved)), 409, "alreadyExists")
	refused(t, errOf(change(moved, nil)), 412, "conditionNotMet")
	refused(t, errOf(change(address("www.main.example.", "192.0.2.1"), nil)), 404, "notFound")
	refused(t, errOf(change(old, address("api.domain.example.", "192.0.2.1"))), 400, "invalid")
	refused(t, errOf(svc.Changes.Get(project, "main", "9").Do()), 404, "notFound")
	refused(t, errOf(svc.ResourceRecordSets.List(project, "absent").Do()), 404, "notFound")
	refused(t, errOf(svc.ManagedZones.Create(project, &dns.ManagedZone{Name: "main", DnsName: "x."}).Do()), 409, "alreadyExists")
	refused(t, errOf(svc.ManagedZones.Create(project, &dns.ManagedZone{Name: "undotted", DnsName: "x"}).Do()), 400, "invalid")
	refused(t, svc.ManagedZones.Delete(project, "main").Do(), 400, "containerNotEmpty")

	must(change(old, moved))
	var types []string
	for _, record := range must(svc.ResourceRecordSets.List(project, "main").Do()).Rrsets {
		types = append(types, record.Type)
	}
	equal(t, "types", strings.Join(types, " "), "A NS SOA")
	equal(t, "address", must(svc.ResourceRecordSets.List(project, "main").Name("api.main.example.").Type("A").Do()).Rrsets[0].Rrdatas[0], "192.0.2.2")

	must(change(moved, nil))
	equal(t, "changes applied", len(cloud.Operations(gcptest.Match{Action: "changes.create", Resource: "managedZones/main"})), 3)
	equal(t, "delete", svc.ManagedZones.Delete(project, "main").Do(), nil)
	refused(t, errOf(svc.ManagedZones.Get(project, "main").Do()), 404, "notFound")
}
