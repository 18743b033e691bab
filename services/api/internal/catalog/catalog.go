// Package catalog files the resources that exist by tenant and kind, so that a
// request is judged without a look at any other tenant's.
package catalog

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/resource"
	"github.com/metalbus/metalbus/pkg/api"
)

// Catalog is ready for use when it is zero. What it returns must not be changed.
type Catalog struct {
	mu      sync.RWMutex
	shelves map[shelf]map[string]api.Object
	removed func(resource.Key)
	newest  map[shelf]uint64
}

type shelf struct{ tenant, kind string }

// Follow returns a catalog of the log's view. It is kept current until ctx ends.
func Follow(ctx context.Context, log *eventlog.Log) *Catalog {
	c := &Catalog{newest: map[shelf]uint64{}}
	for _, kind := range api.Kinds() {
		log.WatchEntries(ctx, kind, func(_, now *eventlog.Entry) {
			if c.note(now); now.Exists() {
				c.Put(now.Object)
			} else {
				c.remove(now.Key)
			}
		})
	}
	return c
}

func (c *Catalog) note(e *eventlog.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, at := range []shelf{{e.Key.Tenant, e.Key.Kind}, {e.Key.Tenant, "*"}, {"*", e.Key.Kind}, {"*", "*"}} {
		c.newest[at] = max(c.newest[at], e.Seq)
	}
}

// Newest is the sequence of the view's last event of a tenant and a kind, which may be "*".
func (c *Catalog) Newest(tenant, kind string) uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.newest[shelf{tenant, kind}]
}

// Put adds or replaces a resource.
func (c *Catalog) Put(o api.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := resource.KeyOf(o)
	at := shelf{key.Tenant, key.Kind}
	if c.shelves == nil {
		c.shelves = map[shelf]map[string]api.Object{}
	}
	if c.shelves[at] == nil {
		c.shelves[at] = map[string]api.Object{}
	}
	c.shelves[at][key.Name] = o
}

// OnRemoval has removed called for each resource that goes. It must not block,
// or use the catalog.
func (c *Catalog) OnRemoval(removed func(resource.Key)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removed = removed
}

func (c *Catalog) remove(key resource.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := shelf{key.Tenant, key.Kind}
	if delete(c.shelves[at], key.Name); len(c.shelves[at]) == 0 {
		delete(c.shelves, at)
	}
	if c.removed != nil {
		c.removed(key)
	}
}

// Lookup returns a resource, or nil.
func (c *Catalog) Lookup(key resource.Key) api.Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.shelves[shelf{key.Tenant, key.Kind}][key.Name]
}

// Count returns how many of a kind the tenant has.
func (c *Catalog) Count(tenant string, kind api.Kind) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.shelves[shelf{tenant, kind.Token()}])
}

// Names returns the names of the tenant's resources of a kind, sorted.
func (c *Catalog) Names(tenant string, kind api.Kind) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.shelves[shelf{tenant, kind.Token()}]))
}

// Get returns the tenant's T of that name.
func Get[T api.Object](c *Catalog, tenant, name string) (T, bool) {
	o, ok := c.Lookup(resource.KeyFor[T](tenant, name)).(T)
	return o, ok
}

// Find returns the first by name of the tenant's T that match.
func Find[T api.Object](c *Catalog, tenant string, match func(T) bool) (first T, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name, o := range c.shelves[shelf{tenant, api.KindOf(first).Token()}] {
		if match(o.(T)) && (!found || name < first.Head().Metadata.Name) {
			first, found = o.(T), true
		}
	}
	return first, found
}
