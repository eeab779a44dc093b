package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

var errUnsettled = errors.New("a change from an earlier run is unsettled")

// catchUp brings p up to date. It waits for the operation before it reads the
// pool, because a 404 means nothing while a create is running.
func (c *client) catchUp(ctx context.Context, p *pool, diags *diag.Diagnostics) error {
	creating, limit := p.CreateStatus.Equal(createPending), p.Timeouts.Update
	if creating {
		limit = p.Timeouts.Create
	}
	wait, cancel := within(ctx, limit, defaultChangeTimeout)
	defer cancel()

	op, err := c.awaitEarlier(wait, p)
	if err != nil {
		return err
	}
	failure := op.Err()
	if failure != nil {
		diags.AddWarning("A change from an earlier run failed", failure.Error())
	}
	live, err := c.fetch(ctx, p)
	if err != nil {
		return err
	}
	if creating && op.Done && failure == nil && live.Status == "PROVISIONING" {
		// The operation is done, so this waits for the pool. Its status then decides.
		if _, err := c.watcher.Resume(wait, op.Token()); is[*opwatch.UnknownError](err) || errors.Is(err, context.Canceled) {
			return fmt.Errorf("%w: %w", errUnsettled, err)
		}
		if live, err = c.fetch(ctx, p); err != nil {
			return err
		}
	}
	if creating {
		p.CreateStatus = createDone
		if failure != nil || !slices.Contains([]string{"RUNNING", "RUNNING_WITH_ERROR", "RECONCILING"}, live.Status) {
			p.CreateStatus = createFailed
		}
	}
	p.ResumeToken = types.StringNull()
	p.observe(live)
	warnIfUnhealthy(p, live, diags)
	return nil
}

// awaitEarlier waits for the operation that an earlier run left, and returns it
// once it has ended, well or badly. If there is none, or GKE has forgotten it, the
// result is zero and the pool has to speak for itself.
func (c *client) awaitEarlier(ctx context.Context, p *pool) (opwatch.Operation, error) {
	// The pool may be gone or someone else's, so its readiness is not waited for yet.
	watcher := c.watcher
	watcher.SkipGKEReadiness = true

	if token := p.ResumeToken.ValueString(); token != "" {
		op, err := watcher.Resume(ctx, token)
		if op.Done {
			return op, nil
		}
		if unknown, ok := errors.AsType[*opwatch.UnknownError](err); ok &&
			(errors.Is(unknown.Cause, context.DeadlineExceeded) || errors.Is(unknown.Cause, context.Canceled)) {
			return op, fmt.Errorf("%w: %w", errUnsettled, err)
		}
	}
	if !p.CreateStatus.Equal(createPending) {
		return opwatch.Operation{}, nil
	}
	// The create was never answered, or its token leads nowhere. It may be running all the same.
	link, err := c.findCreate(ctx, p)
	if err != nil || link == "" {
		return opwatch.Operation{}, err
	}
	op, err := watcher.Resume(ctx, link)
	if !op.Done {
		return op, fmt.Errorf("%w: %w", errUnsettled, err)
	}
	return op, nil
}

// findCreate returns the URL of the newest operation that creates a pool of this
// name, or "" if GKE lists none.
func (c *client) findCreate(ctx context.Context, p *pool) (string, error) {
	// Links name the project by number, so only the rest of the ID is compared.
	location, rest, _ := strings.Cut(p.ID.ValueString(), "/clusters/")
	list, err := c.operations.List(location).Context(ctx).Do()
	if err != nil {
		return "", fmt.Errorf("looking for the create's operation: %w", err)
	}
	if len(list.MissingZones) > 0 {
		return "", fmt.Errorf("looking for the create's operation: GKE cannot list those of %v; try again", list.MissingZones)
	}
	var link string
	var newest time.Time
	for _, op := range list.Operations {
		start, _ := time.Parse(time.RFC3339, op.StartTime)
		if op.OperationType == "CREATE_NODE_POOL" && strings.HasSuffix(op.TargetLink, "/clusters/"+rest) && !start.Before(newest) {
			link, newest = op.SelfLink, start
		}
	}
	return link, nil
}
