// Package catalog files the resources that exist by tenant and kind, so that a
// request is judged without a look at any other tenant's.
package catalog

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Catalog is ready for use when it is zero. What it returns must not be changed.
type Catalog struct {
	mu      sync.RWMutex
	shelves map[shelf]map[string]api.Object
	// order has each kind's keys by tenant and name, so that a page costs what it holds.
	order   map[string][]resource.Key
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
		c.shelves, c.order = map[shelf]map[string]api.Object{}, map[string][]resource.Key{}
	}
	if c.shelves[at] == nil {
		c.shelves[at] = map[string]api.Object{}
	}
	if c.shelves[at][key.Name] == nil {
		i, _ := c.locate(key)
		c.order[key.Kind] = slices.Insert(c.order[key.Kind], i, key)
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
	if i, found := c.locate(key); found {
		c.order[key.Kind] = slices.Delete(c.order[key.Kind], i, i+1)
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

func (c *Catalog) locate(key resource.Key) (int, bool) {
	return slices.BinarySearchFunc(c.order[key.Kind], key, func(a, b resource.Key) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
	})
}

// After yields the keys of last's kind that come after it, by tenant and name.
// It holds no lock while it yields.
func (c *Catalog) After(last resource.Key) iter.Seq[resource.Key] {
	return func(yield func(resource.Key) bool) {
		for keys := c.someAfter(last); len(keys) > 0; keys = c.someAfter(keys[len(keys)-1]) {
			for _, key := range keys {
				if !yield(key) {
					return
				}
			}
		}
	}
}

func (c *Catalog) someAfter(last resource.Key) []resource.Key {
	const batch = 64
	c.mu.RLock()
	defer c.mu.RUnlock()
	i, found := c.locate(last)
	if found {
		i++
	}
	rest := c.order[last.Kind][i:]
	return slices.Clone(rest[:min(len(rest), batch)])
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
