package notice

import (
	"fmt"
	"time"

	"github.com/gcpsettle/gcpsettle/transport"
)

// longBackoff is a pause that comes only after several attempts have failed.
const longBackoff = 2 * time.Second

// Resending says why a call keeps being resent, once for each service and cause.
// It is for [transport.OnResend].
func (p *Printer) Resending(r transport.Resend) {
	// A call that waits in a queue has no pause of its own, and gets the queue's line.
	if r.Delay < longBackoff {
		return
	}
	if r.Change != "" {
		p.once(r.Service+" "+r.Cause, "a call to "+r.Service+" waits for "+r.Change+" to take effect")
		return
	}
	answer := r.Message
	if r.Status != 0 {
		answer = fmt.Sprintf("HTTP %d %s", r.Status, answer)
	}
	p.once(r.Service+" "+r.Cause, "still resending a call to "+r.Service+": "+answer)
}
