package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// metalbus is the provider. Its resources share it, and so its connection.
type metalbus struct {
	// client is nil while the provider's settings are not known.
	client   *client.Client
	operator bool
	timeout  time.Duration
}

// answerTimeout bounds a request or a question, which a server that works answers at once.
const answerTimeout = time.Minute

var errNotConfigured = errors.New("the provider's settings are not known yet: they cannot depend on what this run creates")

func (*metalbus) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "metalbus"
}

func (*metalbus) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"context": schema.StringAttribute{Optional: true, Description: "The context file. By default $METALBUS_CONTEXT, or else .metalbus/context.json."},
		"tenant":  schema.StringAttribute{Optional: true, Description: "The tenant that the operator acts for. By default the context's."},
		"timeout": schema.StringAttribute{Optional: true, Description: "How long to wait for one resource to be ready or gone. By default 1h."},
	}
}

func (m *metalbus) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var settings struct {
		Context types.String `tfsdk:"context"`
		Tenant  types.String `tfsdk:"tenant"`
		Timeout types.String `tfsdk:"timeout"`
	}
	// An unknown context must not fall back to the default, which may be another tenant's.
	if resp.Diagnostics = req.Config.Get(ctx, &settings); resp.Diagnostics.HasError() || !req.Config.Raw.IsFullyKnown() {
		return
	}
	var err error
	if m.timeout, err = time.ParseDuration(cmp.Or(settings.Timeout.ValueString(), "1h")); err != nil || m.timeout <= 0 {
		resp.Diagnostics.AddAttributeError(path.Root("timeout"), "Bad timeout", `It must be a duration such as "90m".`)
		return
	}
	login, err := client.LoadContext(cmp.Or(settings.Context.ValueString(), os.Getenv("METALBUS_CONTEXT"), ".metalbus/context.json"))
	if err == nil {
		m.client, err = client.Connect(login)
	}
	if err != nil {
		resp.Diagnostics.AddAttributeError(path.Root("context"), "Cannot connect to Metalbus", err.Error())
		return
	}
	tenant := cmp.Or(settings.Tenant.ValueString(), login.Tenant)
	if m.operator = login.Tenant == api.Fleet; m.operator {
		m.client = m.client.For(tenant)
	} else if tenant != login.Tenant {
		resp.Diagnostics.AddAttributeError(path.Root("tenant"), "Only the operator can act for another tenant", "The context is that of "+login.Tenant+".")
	}
}

// clientFor gives the client of the tenant that holds resources of the kind.
func (m *metalbus) clientFor(kind api.Kind) (*client.Client, error) {
	switch {
	case m.client == nil:
		return nil, errNotConfigured
	case kind.Fleet && !m.operator:
		return nil, errors.New("only the operator has resources of the kind " + kind.Name + ": use its context")
	case kind.Fleet:
		return m.client.For(api.Fleet), nil
	}
	return m.client, nil
}

func (m *metalbus) Resources(context.Context) (all []func() resource.Resource) {
	for _, kind := range api.Kinds() {
		switch kind.New().(type) {
		case *api.Host, *api.Hardware: // to enrol or retire a host erases it, which no plan could show
		default:
			managed := newManaged(m, kind)
			all = append(all, func() resource.Resource { return managed })
		}
	}
	return all
}
