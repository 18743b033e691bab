package catalog

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

func TestCatalogKeepsTenantsAndKindsApartAndInOrder(t *testing.T) {
	c, secret, key := New(), api.KindOf(&api.Secret{}), resource.KeyFor[*api.Secret]
	for _, k := range []resource.Key{
		key("b", "y"), key("b", "x"), key("b", "x"), key("b", "gone"), key("a", "z"), key("c", "w"),
		resource.KeyFor[*api.Subnet]("b", "later"), resource.KeyFor[*api.Instance]("b", "earlier"),
	} {
		kind, _ := api.LookupKind(k.Kind)
		o := kind.New()
		o.Head().Metadata = api.Metadata{Tenant: k.Tenant, Name: k.Name}
		c.Put(o)
	}
	c.remove(key("b", "gone"))
	c.remove(key("b", "gone"))

	assert.Equal(t, []string{"x", "y"}, c.Names("b", secret))
	assert.Equal(t, 2, c.Count("b", secret))
	assert.Nil(t, c.Lookup(key("b", "gone")))
	assert.Same(t, c.Lookup(key("b", "x")), c.Find("b", secret, func(api.Object) bool { return true }))
	assert.Nil(t, c.Find("b", secret, func(o api.Object) bool { return o.Head().Metadata.Name == "w" }))
	assert.Equal(t, []resource.Key{key("b", "y"), key("c", "w")}, slices.Collect(c.After(key("b", "x"))))
	assert.Len(t, slices.Collect(c.After(key("", ""))), 4)
}
