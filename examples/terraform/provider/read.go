package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"google.golang.org/api/container/v1"
)

var (
	errGone    = errors.New("the pool does not exist")
	errForeign = errors.New("someone else made the pool of this name, so it is left alone; import it to manage it")
)

// Read first waits for any change that an earlier run left unsettled.
func (r *nodePool) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var p pool
	diags := &resp.Diagnostics
	if diags.Append(req.State.Get(ctx, &p)...); diags.HasError() {
		return
	}
	switch err := r.catchUp(ctx, &p, diags); {
	case errors.Is(err, errForeign):
		diags.AddWarning("The node pool is someone else's", fmt.Sprintf("%s: %v", p.ID.ValueString(), err))
		resp.State.RemoveResource(ctx)
	case errors.Is(err, errGone):
		resp.State.RemoveResource(ctx)
	case errors.Is(err, errUnsettled):
		// An error would block every plan. ModifyPlan sees that the apply waits again.
		diags.AddWarning("The node pool is still changing", fmt.Sprintf("%s: %v", p.ID.ValueString(), err))
	case err != nil:
		diags.AddError("Cannot read the node pool", fmt.Sprintf("%s: %v", p.ID.ValueString(), err))
	default:
		diags.Append(resp.State.Set(ctx, p)...)
	}
}

// fetch reads the pool. Unless its create is known to have succeeded, a pool
// without that create's label is someone else's.
func (c *client) fetch(ctx context.Context, p *pool) (*container.NodePool, error) {
	ctx, cancel := within(ctx, p.Timeouts.Read, defaultReadTimeout)
	defer cancel()
	live, err := c.pools.Get(p.ID.ValueString()).Context(ctx).Do()
	switch {
	case isNotFound(err):
		return nil, errGone
	case err != nil:
		return nil, err
	case live.Name != p.Name.ValueString():
		return nil, errors.New("the answer was not this node pool")
	case !p.CreateStatus.Equal(createDone) && (live.Config == nil || live.Config.ResourceLabels[createLabel] != p.CreateID.ValueString()):
		return nil, errForeign
	}
	return live, nil
}
