// Package provider implements the provider "gke" and its one resource,
// gke_node_pool.
//
// It has no polling or retry loop: a call returns when its change has happened.
// What is left is bookkeeping, so that the state never loses a pool that may
// exist and never claims a change that did not happen.
package provider

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// New returns a constructor of the provider, which logs its waits to logger.
func New(logger *slog.Logger) func() provider.Provider {
	return func() provider.Provider { return &gkeProvider{logger} }
}

type gkeProvider struct {
	logger *slog.Logger
}

type settings struct {
	Endpoint    types.String `tfsdk:"endpoint"`
	AccessToken types.String `tfsdk:"access_token"`
}

func (*gkeProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "gke"
}

func (*gkeProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{Attributes: map[string]schema.Attribute{
		"endpoint": schema.StringAttribute{
			Description: "The base URL of the GKE API. The default is $GKE_ENDPOINT, or else Google's.",
			Optional:    true,
		},
		"access_token": schema.StringAttribute{
			Description: "An OAuth access token. The default is $GKE_ACCESS_TOKEN, or else Application Default Credentials.",
			Optional:    true,
			Sensitive:   true,
		},
	}}
}

func (p *gkeProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var s settings
	if resp.Diagnostics.Append(req.Config.Get(ctx, &s)...); resp.Diagnostics.HasError() {
		return
	}
	// An unknown value reads as empty, which would mean another server or identity.
	if s.Endpoint.IsUnknown() || s.AccessToken.IsUnknown() {
		resp.Diagnostics.AddError("Cannot configure the provider", "The endpoint and access_token must be known when planning.")
		return
	}
	endpoint := cmp.Or(s.Endpoint.ValueString(), os.Getenv("GKE_ENDPOINT"))
	token := cmp.Or(s.AccessToken.ValueString(), os.Getenv("GKE_ACCESS_TOKEN"))
	c, err := newClient(ctx, endpoint, token, p.logger)
	if err != nil {
		resp.Diagnostics.AddError("Cannot configure the provider", err.Error())
		return
	}
	resp.ResourceData = c
}

func (*gkeProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return new(nodePool) }}
}

func (*gkeProvider) DataSources(context.Context) []func() datasource.DataSource { return nil }
