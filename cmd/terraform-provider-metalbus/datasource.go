package main

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"

	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

// listing is a data source with one attribute, items, which maps names to what item describes.
type listing struct {
	provider    *metalbus
	name, about string
	item        *field
	list        func(context.Context, *client.Client) (object, error)
}

func (m *metalbus) DataSources(context.Context) (all []func() datasource.DataSource) {
	answer := load("queries/answer.json")
	for _, l := range []*listing{
		specsOf(api.KindOf(&api.HostType{}), "host_types", "The types of host that the operator has described."),
		specsOf(api.KindOf(&api.CatalogImage{}), "images", "The tenant's images, and those of the operator that they do not hide."),
		{name: "capacity", about: "How many hosts of each type the tenant could get now.", item: answer.resolve(answer.Definitions["Capacity"]), list: capacity},
	} {
		l.provider = m
		all = append(all, func() datasource.DataSource { return l })
	}
	return all
}

func specsOf(kind api.Kind, name, about string) *listing {
	root := load("kinds/" + kind.Token() + ".json")
	return &listing{name: name, about: about, item: root.resolve(root.Properties["spec"]), list: func(ctx context.Context, c *client.Client) (object, error) {
		found, _, err := c.List(ctx, kind, client.ListOptions{})
		all := object{}
		for _, r := range found {
			if meta := r.Object.Head().Metadata; all[meta.Name] == nil || meta.Tenant == c.Tenant() {
				all[meta.Name] = declared(r)["spec"]
			}
		}
		return all, err
	}}
}

func capacity(ctx context.Context, c *client.Client) (object, error) {
	counts, err := c.Capacity(ctx)
	all := object{}
	for _, count := range counts {
		all[count.HostType] = plain(count)
	}
	return all, err
}

func (l *listing) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + l.name
}

func (l *listing) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{Description: l.about, Attributes: map[string]schema.Attribute{
		"items": schema.MapAttribute{Computed: true, ElementType: l.item.attrType(), Description: "Each one, by its name."},
	}}
}

func (l *listing) Read(ctx context.Context, _ datasource.ReadRequest, resp *datasource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	items, err := object(nil), errNotConfigured
	if c := l.provider.client; c != nil {
		items, err = l.list(ctx, c)
	}
	if !failed(&resp.Diagnostics, "Cannot read the "+l.name, err) {
		whole := field{Type: "object", Properties: map[string]*field{"items": {Type: typeMap, Items: l.item}}}
		resp.State.Raw = whole.write(ctx, object{"items": items})
	}
}
