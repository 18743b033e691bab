package catalog

import (
	"maps"

	"github.com/metalbus/metalbus/pkg/api"
)

func (c *Catalog) countInstance(o api.Object, n int) {
	i, isInstance := o.(*api.Instance)
	if !isInstance {
		return
	}
	tenant, hostType := i.Metadata.Tenant, i.Spec.HostType
	if c.instances[tenant] == nil {
		c.instances[tenant] = map[string]int{}
	}
	if c.instances[tenant][hostType] += n; c.instances[tenant][hostType] == 0 {
		delete(c.instances[tenant], hostType)
	}
}

// InstancesByType counts the tenant's instances on each type of host.
func (c *Catalog) InstancesByType(tenant string) map[string]int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.instances[tenant])
}
