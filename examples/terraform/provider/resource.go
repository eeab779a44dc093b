package provider

import (
	"context"
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// nodePool is the resource gke_node_pool.
type nodePool struct {
	*client
}

var (
	_ resource.ResourceWithConfigure   = (*nodePool)(nil)
	_ resource.ResourceWithImportState = (*nodePool)(nil)
	_ resource.ResourceWithModifyPlan  = (*nodePool)(nil)
)

const (
	clusterForm    = "projects/PROJECT/locations/LOCATION/clusters/CLUSTER"
	namePattern    = `[a-z][-a-z0-9]*`
	clusterPattern = `projects/[a-z0-9][-a-z0-9.:]*/locations/` + namePattern + `/clusters/` + namePattern
	// Aliases such as "latest" would differ from the pool's version in every plan.
	versionPattern = `\d+\.\d+(\.\d+(-gke\.\d+)?)?`
)

var idPattern = regexp.MustCompile(`^(` + clusterPattern + `)/nodePools/(` + namePattern + `)$`)

func (*nodePool) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_node_pool"
}

func (r *nodePool) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.client, _ = req.ProviderData.(*client) // there is none during validation
}

func (*nodePool) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	replaces := []planmodifier.String{stringplanmodifier.RequiresReplace()}
	stays := []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	resp.Schema = schema.Schema{
		Description: "A node pool of a GKE cluster.",
		Blocks:      map[string]schema.Block{"timeouts": timeouts.BlockAll(ctx)},
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{
				Description: "The cluster, as " + clusterForm + ".",
				Required:    true, PlanModifiers: replaces, Validators: matching(clusterPattern, "must be "+clusterForm),
			},
			"name": schema.StringAttribute{
				Description: "The pool's name.",
				Required:    true, PlanModifiers: replaces,
				Validators: matching(namePattern, "must be a lowercase letter and then letters, digits or hyphens"),
			},
			"machine_type": schema.StringAttribute{
				Description: "The nodes' machine type, such as e2-medium.",
				Required:    true, PlanModifiers: replaces, Validators: matching(namePattern, "must be a machine type such as e2-medium"),
			},
			"node_count": schema.Int64Attribute{
				Description: "The number of nodes in each zone.",
				Required:    true, Validators: []validator.Int64{int64validator.AtLeast(0)},
			},
			"version": schema.StringAttribute{
				Description: "The nodes' Kubernetes version. By default GKE chooses.",
				Optional:    true, Computed: true,
				Validators: matching(versionPattern, "must be a version such as 1.34 or 1.34.1-gke.100"),
			},
			"id":            schema.StringAttribute{Description: "The pool's full name.", Computed: true, PlanModifiers: stays},
			"status":        schema.StringAttribute{Description: "The pool's state in GKE, as last read.", Computed: true},
			"create_id":     schema.StringAttribute{Description: "The value of the pool's label " + createLabel + ".", Computed: true, PlanModifiers: stays},
			"create_status": schema.StringAttribute{Description: "PENDING, DONE, TAINTED or FAILED.", Computed: true},
			"resume_token":  schema.StringAttribute{Description: "The operation that the next run waits for. It holds no credentials.", Computed: true},
		},
	}
}

func matching(pattern, message string) []validator.String {
	return []validator.String{stringvalidator.RegexMatches(regexp.MustCompile(`^`+pattern+`$`), message)}
}

// ModifyPlan keeps a plan from saying "no changes" of a pool whose create failed,
// or whose last change is still unsettled.
func (*nodePool) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.State.Raw.IsNull() || req.Plan.Raw.IsNull() {
		return
	}
	var state, config, plan pool
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	failed := state.CreateStatus.Equal(createFailed)
	if resp.Diagnostics.HasError() || !failed && !state.unsettled() {
		return
	}
	plan.Status, plan.CreateStatus, plan.ResumeToken = types.StringUnknown(), types.StringUnknown(), types.StringUnknown()
	if config.Version.IsNull() {
		plan.Version = types.StringUnknown()
	}
	if failed {
		resp.RequiresReplace.Append(path.Root("create_status"))
	}
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)
}

func (*nodePool) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	parts := idPattern.FindStringSubmatch(req.ID)
	if parts == nil {
		resp.Diagnostics.AddError("Cannot import the node pool", "The ID must be "+clusterForm+"/nodePools/NAME.")
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), req.ID)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("cluster"), parts[1])...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("name"), parts[2])...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("create_status"), createDone)...)
}
