package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	width         = 80
	operationTime = 400 * time.Millisecond
	quotaRefill   = 3 * time.Second
)

// A scene is one command, run on a fake that is in a chosen state.
type scene struct {
	title   string
	span    string
	exists  bool // the cluster is up before the scene begins
	arrange func(*gcptest.Server, *cluster)
	command func(*cluster, context.Context) error
}

var scenes = []scene{{
	title: "Bring up a cluster. Nothing is wrong, but each change takes a moment.",
	span:  "up", command: (*cluster).up,
}, {
	title: "Replace a lost etcd disk. The zone has run out of capacity.",
	span:  "repair", command: (*cluster).up, exists: true,
	arrange: func(cloud *gcptest.Server, c *cluster) {
		cloud.Remove("projects/" + c.project + "/zones/" + c.zone + "/disks/" + c.name + "-etcd-main")
		cloud.Plan(gcptest.Match{Action: "disks.insert"},
			gcptest.Outcome{Duration: time.Second, Failure: &gcptest.Failure{Code: gcptest.Stockout}})
	},
}, {
	title: "Tear down. The read quota is spent, and refills in " + quotaRefill.String() + ".",
	span:  "down", command: (*cluster).down, exists: true,
	arrange: func(cloud *gcptest.Server, _ *cluster) {
		cloud.Inject(gcptest.Match{Class: gcptest.Read}, gcptest.Fault{Kind: gcptest.RateLimit, For: quotaRefill})
	},
}}

// compare plays each scene twice, on fakes that are alike.
func (p *program) compare(ctx context.Context, zone string) error {
	p.printf("The same code, which never polls or retries, without gcpsettle and with it.\n")
	p.printf("\"says\" is its result; \"cloud\" is the fake once every operation has ended.\n")
	for i, s := range scenes {
		p.printf("\n%d. %s\n", i+1, s.title)
		for _, label := range []string{"without", "with"} {
			says, truth, err := p.play(ctx, s, zone, label == "with")
			if err != nil {
				return err
			}
			p.printf("%s", wrap(fmt.Sprintf("   %-7s  says   ", label), says))
			p.printf("%s", wrap("            cloud  ", truth))
		}
	}
	return nil
}

// play returns what the scene's command reported, and what really happened.
func (p *program) play(ctx context.Context, s scene, zone string, settled bool) (says, truth string, err error) {
	// Compute's quotas refill on the minute, so the fake's clock is set just short of one.
	now := time.Now()
	cloud := &gcptest.Server{ClockSkew: now.Truncate(time.Minute).Add(time.Minute - quotaRefill).Sub(now)}
	c, err := newCluster(ctx, cloud.Client(), "demo", zone, "k8s")
	if err != nil {
		return "", "", err
	}
	if s.exists {
		cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: gcptest.Immediately})
		if err := c.up(ctx); err != nil {
			return "", "", fmt.Errorf("setting up the fake: %w", err)
		}
	}
	cloud.Plan(gcptest.Match{}, gcptest.Outcome{Duration: operationTime})
	if s.arrange != nil {
		s.arrange(cloud, c)
	}

	start, result := time.Now(), error(nil)
	if settled {
		// This client is the whole difference.
		client := &http.Client{Transport: transport.New(cloud, p.options...)}
		if c, err = newCluster(ctx, client, c.project, c.zone, c.name); err != nil {
			return "", "", err
		}
		result = p.inSpan(ctx, s.span, func(ctx context.Context) error { return s.command(c, ctx) })
	} else {
		result = s.command(c, ctx)
	}
	says = fmt.Sprintf("ok, after %.1fs", time.Since(start).Seconds())
	if result != nil {
		says = "error " + brief(result)
	}
	return says, inspect(cloud, c), nil
}

// inspect lets the fake's operations end, and then says what it holds.
func inspect(cloud *gcptest.Server, c *cluster) string {
	for _, op := range cloud.Operations(gcptest.Match{}) {
		time.Sleep(time.Until(op.End))
	}
	tasks, resources := c.tasks(), cloud.Resources()
	text := fmt.Sprintf("has %d of the %d resources", len(resources), len(tasks))
	if len(resources) == len(tasks)-1 {
		for _, t := range tasks {
			if !slices.ContainsFunc(resources, func(r gcptest.Resource) bool { return path.Base(r.Name) == t.name }) {
				text += "; " + t.name + " is missing"
			}
		}
	}
	refused := slices.DeleteFunc(cloud.Requests(gcptest.Match{}), func(r gcptest.Request) bool { return r.Status != http.StatusForbidden })
	if len(refused) > 0 {
		text += fmt.Sprintf("; quota refusals: %d", len(refused))
	}
	return text
}

// brief shortens an error from Google to what was being done, the status and the code.
func brief(err error) string {
	var apiErr *googleapi.Error
	ok := errors.As(err, &apiErr)
	if !ok || len(apiErr.Errors) == 0 {
		return err.Error()
	}
	doing, _, _ := strings.Cut(err.Error(), ": ")
	return fmt.Sprintf("%s: %d %s", doing, apiErr.Code, apiErr.Errors[0].Reason)
}

// wrap fits a text to the screen, hanging from its label.
func wrap(label, text string) string {
	var lines strings.Builder
	line := label
	for word := range strings.FieldsSeq(text) {
		if len(line) > len(label) && len(line)+len(word) > width {
			lines.WriteString(strings.TrimRight(line, " ") + "\n")
			line = strings.Repeat(" ", len(label))
		}
		line += word + " "
	}
	return lines.String() + strings.TrimRight(line, " ") + "\n"
}
