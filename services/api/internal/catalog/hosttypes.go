package catalog

import (
	"maps"
	"slices"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// countHost adds n to the count of o's type and architecture, if o is a host with a type.
func (c *Catalog) countHost(o api.Object, n int) {
	h, isHost := o.(*api.Host)
	if !isHost || h.Status.HostType == "" {
		return
	}
	hostType, architecture := h.Status.HostType, resource.ArchitectureOf(h)
	if c.hosts[hostType] == nil {
		c.hosts[hostType] = map[string]int{}
	}
	if c.hosts[hostType][architecture] += n; c.hosts[hostType][architecture] == 0 {
		delete(c.hosts[hostType], architecture)
	}
	if len(c.hosts[hostType]) == 0 {
		delete(c.hosts, hostType)
	}
}

// HostTypes returns the types that some host has.
func (c *Catalog) HostTypes() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.hosts))
}

// Architectures counts the hosts of a type by their architecture, which is empty where it is not known.
func (c *Catalog) Architectures(hostType string) map[string]int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.hosts[hostType])
}
