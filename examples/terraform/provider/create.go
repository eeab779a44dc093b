package provider

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/api/container/v1"

	"github.com/gcpsettle/gcpsettle/opwatch"
)

// Create saves the pool's ID whatever happens, short of a definite refusal.
// OpenTofu taints a resource that is saved with an error.
func (r *nodePool) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var p pool
	diags := &resp.Diagnostics
	if diags.Append(req.Plan.Get(ctx, &p)...); diags.HasError() {
		return
	}
	// From here on p holds no unknown value, so it can be saved at any point.
	id := p.Cluster.ValueString() + "/nodePools/" + p.Name.ValueString()
	p.ID, p.CreateID, p.CreateStatus = types.StringValue(id), types.StringValue(strings.ToLower(rand.Text())), createPending
	p.Status, p.ResumeToken = types.StringNull(), types.StringNull()
	if p.Version.IsUnknown() {
		p.Version = types.StringNull()
	}

	switch err := r.create(ctx, &p); {
	case err == nil:
		live, err := r.fetch(ctx, &p)
		if err != nil { // as an error, this would taint a healthy pool
			diags.AddWarning("The node pool was created, but cannot be read", fmt.Sprintf("The next run checks %s again: %v", id, err))
			break
		}
		p.complete(live)
		p.CreateStatus, p.ResumeToken = createDone, types.StringNull()
		warnIfUnhealthy(&p, live, diags)
	case isRefusal(err):
		diags.AddError("The node pool was not created", fmt.Sprintf("%s: %v", id, err))
		return
	case !is[*opwatch.FailedError](err) && errors.Is(ctx.Err(), context.Canceled):
		diags.AddWarning("The node pool's create was interrupted", fmt.Sprintf("GKE may go on creating %s. The next run picks it up.", id))
	case is[*opwatch.FailedError](err), is[*opwatch.NotReadyError](err):
		p.CreateStatus, p.ResumeToken = createTainted, types.StringNull()
		if live, err := r.fetch(ctx, &p); err == nil {
			p.complete(live)
		}
		diags.AddError("The node pool's create failed", fmt.Sprintf("%v\n\nIt is saved as tainted, so the next apply replaces it.", err))
	default: // an *opwatch.UnknownError, a 5xx or a broken connection
		diags.AddError("The outcome of the node pool's create is unknown",
			fmt.Sprintf("%v\n\n%s may exist. It is saved as tainted, so the next apply replaces it.", err, id))
	}
	diags.Append(resp.State.Set(ctx, p)...)
}

func (c *client) create(ctx context.Context, p *pool) error {
	ctx, cancel := within(ctx, p.Timeouts.Create, defaultChangeTimeout)
	defer cancel()
	req := &container.CreateNodePoolRequest{NodePool: &container.NodePool{
		Name:             p.Name.ValueString(),
		InitialNodeCount: p.NodeCount.ValueInt64(),
		Version:          p.Version.ValueString(),
		Config: &container.NodeConfig{
			MachineType:    p.MachineType.ValueString(),
			ResourceLabels: map[string]string{createLabel: p.CreateID.ValueString()},
		},
	}}
	return mutate(ctx, p, func(ctx context.Context) (*container.Operation, error) {
		return c.pools.Create(p.Cluster.ValueString(), req).Context(ctx).Do()
	})
}
