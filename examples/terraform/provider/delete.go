package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"google.golang.org/api/container/v1"
)

// Delete lets go of the pool only once it is gone, or has proved to be someone else's.
func (r *nodePool) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var p pool
	diags := &resp.Diagnostics
	if diags.Append(req.State.Get(ctx, &p)...); diags.HasError() {
		return
	}
	switch err := r.delete(ctx, &p); {
	case err == nil, errors.Is(err, errGone):
	case errors.Is(err, errForeign):
		diags.AddWarning("The node pool is someone else's", fmt.Sprintf("%s: %v", p.ID.ValueString(), err))
	default:
		diags.AddError("Cannot delete the node pool", fmt.Sprintf("%s: %v", p.ID.ValueString(), err))
		diags.Append(resp.State.Set(ctx, p)...)
	}
}

func (c *client) delete(ctx context.Context, p *pool) error {
	ctx, cancel := within(ctx, p.Timeouts.Delete, defaultChangeTimeout)
	defer cancel()
	// Under -refresh=false, Read has made neither of these checks.
	if _, err := c.awaitEarlier(ctx, p); err != nil {
		return err
	}
	if _, err := c.fetch(ctx, p); err != nil {
		return err
	}
	err := mutate(ctx, p, func(ctx context.Context) (*container.Operation, error) {
		return c.pools.Delete(p.ID.ValueString()).Context(ctx).Do()
	})
	if isNotFound(err) {
		return errGone
	}
	return err
}
