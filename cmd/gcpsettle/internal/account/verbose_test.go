package account_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
)

func TestNoCredentialThatGoogleEchoesIsPrinted(t *testing.T) {
	const key = "plain-api-key"
	var out strings.Builder
	inRun(t, "verbose", settings{verbose: notice.NewPrinter(&out)}, func(r *run) {
		echo, answers := key+" "+token, 0
		r.base = func(w http.ResponseWriter, _ *http.Request) {
			answers++
			if answers == 1 {
				w.WriteHeader(http.StatusTooManyRequests)
				_, _ = fmt.Fprintf(w, `{"error":{"message":"Quota exceeded for quota metric 'M' and limit '%s per minute'"}}`, echo)
				return
			}
			_, _ = fmt.Fprintf(w, `{"kind":"compute#operation","name":"op","status":"DONE","error":{"errors":[{"code":"BAD","message":%q}]}}`, echo)
		}
		r.call(http.MethodPost, disks+"?key="+key, disk)
		stored, err := json.Marshal(r.end(0))
		if err != nil {
			r.Fatal(err)
		}
		for _, want := range []string{"POST compute.googleapis.com/compute/v1/" + zone + "/disks: 429 in", `msg="waiting to resend"`, "/disks/data: 200 in"} {
			if !strings.Contains(out.String(), want) {
				r.Errorf("%q is missing from:\n%s", want, &out)
			}
		}
		if all := out.String() + string(stored); strings.Contains(all, key) || strings.Contains(all, token) {
			r.Errorf("a credential is in:\n%s", all)
		}
	})
}
