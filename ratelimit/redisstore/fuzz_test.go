package redisstore

import (
	"strings"
	"testing"
)

func FuzzParseReply(f *testing.F) {
	f.Add("4\n1\n-50000")
	f.Add("1\n0\n0\nGET disks\n{\"v\":1}\nRJUYV6O3SWQB\n3\n880\n1200")
	f.Add("1\n0\n9223372036854775807\n\n\n\n-1\n-1\n9223372036854775807")
	f.Fuzz(func(t *testing.T, lines string) {
		fields := strings.Split(lines, "\n")
		reply, err := parseReply(fields)
		if err != nil {
			return
		}
		if headerFields+len(reply.Records)*recordFields != len(fields) {
			t.Fatalf("%d fields gave %d records", len(fields), len(reply.Records))
		}
		for i, r := range reply.Records {
			if f := fields[headerFields+i*recordFields:]; r.Gate != f[0] || r.State != f[1] || r.Rev != f[2] {
				t.Errorf("%q was read as %+v", f[:recordFields], r)
			}
		}
	})
}
