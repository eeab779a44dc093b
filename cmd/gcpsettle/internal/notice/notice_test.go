package notice_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
	"github.com/gcpsettle/gcpsettle/ratelimit"
)

func TestQueueLines(t *testing.T) {
	key := ratelimit.Key{Service: "compute", Project: "demo", Region: "global", Class: ratelimit.Read}
	for _, tt := range []struct {
		name  string
		state ratelimit.State
		watch time.Duration
		want  string
	}{
		{"a spent quota", ratelimit.State{Key: key, Quota: "Reads", Closed: true, Queued: 3}, 40 * time.Second,
			"gcpsettle: 3 calls waiting for the quota compute/demo/global/read (Reads), to be tried again within 40s\n"},
		{"a spent quota that holds no one", ratelimit.State{Key: key, Closed: true}, time.Minute, ""},
		{"a fixed rate, once a minute", ratelimit.State{Key: key, Queued: 60}, 90 * time.Second,
			strings.Repeat("gcpsettle: 60 calls waiting for --rate in compute/demo/global/read, for about 3s\n", 2)},
		{"a wait too short to notice", ratelimit.State{Key: key, Queued: 2}, time.Minute, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tt.state.OpensAt = time.Now().Add(40 * time.Second)
				var out strings.Builder
				queued := notice.NewPrinter(&out).Queues(20)
				for range tt.watch / time.Second {
					queued(tt.state)
					time.Sleep(time.Second)
				}
				if out.String() != tt.want {
					t.Errorf("got %q, want %q", &out, tt.want)
				}
			})
		})
	}
}

func TestAWarningIsOneHarmlessLineOnce(t *testing.T) {
	var out strings.Builder
	p := notice.NewPrinter(&out)
	p.Warn("a\nb\x1b[2J")
	p.Warn("a\nb\x1b[2J")
	if want := "gcpsettle: a b [2J\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
