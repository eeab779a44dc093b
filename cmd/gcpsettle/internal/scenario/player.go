package scenario

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

// controlPath is where a Player takes new scenarios. None of Google's APIs has it.
const controlPath = "/scenario"

// A Player is a fake whose scenarios can be changed while it keeps its resources.
type Player struct {
	*gcptest.Server

	mu    sync.Mutex
	stops []stop
}

// New returns a fake that plays the named scenarios.
func New(names ...string) (*Player, error) {
	p := &Player{Server: &gcptest.Server{DisableLog: true}}
	if err := p.Play(names...); err != nil {
		return nil, err
	}
	return p, nil
}

// Play ends the present scenarios and starts the named ones. Where they disagree,
// the last wins. If a name is unknown, nothing changes.
func (p *Player) Play(names ...string) error {
	var chosen []Scenario
	all := All()
	for _, name := range names {
		i := slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name })
		if i < 0 {
			var known []string
			for _, s := range all {
				known = append(known, s.Name)
			}
			return fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, all[i])
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, stop := range p.stops {
		stop()
	}
	p.stops = nil
	for _, s := range chosen {
		p.stops = append(p.stops, s.start(p.Server))
	}
	return nil
}

// ServeHTTP plays the comma-separated scenarios in the body of a PUT to /scenario,
// and leaves every other path to the fake.
func (p *Player) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != controlPath {
		p.Server.ServeHTTP(w, r)
		return
	}
	if r.Method != http.MethodPut {
		w.Header().Set("Allow", http.MethodPut)
		http.Error(w, "gcpsettle: send the scenarios' names with PUT, as in: curl -X PUT -d stockout,flaky", http.StatusMethodNotAllowed)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<10))
	if err == nil {
		names := strings.Split(string(body), ",")
		for i, name := range names {
			names[i] = strings.TrimSpace(name)
		}
		err = p.Play(names...)
	}
	if err != nil {
		http.Error(w, "gcpsettle: "+err.Error(), http.StatusBadRequest)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
