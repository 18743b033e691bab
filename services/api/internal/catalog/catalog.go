// Package catalog files the resources that exist by kind, tenant and name, so that
// a request is judged without a look at any other tenant's, and a page of a list
// costs only what it holds.
package catalog

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Catalog is safe for concurrent use. What it returns must not be changed.
type Catalog struct {
	mu     sync.RWMutex
	items  *btree.BTreeG[item]
	counts map[group]int
	newest map[group]uint64
	// hosts counts by type, then architecture.
	hosts map[string]map[string]int
	// instances counts by their tenant and host type.
	instances map[string]map[string]int
}

type item struct {
	resource.Key
	object api.Object
}

type group struct{ tenant, kind string }

// New returns an empty catalog.
func New() *Catalog {
	const degree = 32
	return &Catalog{counts: map[group]int{}, newest: map[group]uint64{}, hosts: map[string]map[string]int{}, instances: map[string]map[string]int{}, items: btree.NewG(degree, func(a, b item) bool {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Tenant, b.Tenant), strings.Compare(a.Name, b.Name)) < 0
	})}
}

// RemovalIn is the topic that fires when one of that tenant's resources has left the catalog.
type RemovalIn string

// Follow returns a catalog of the log's view. It is kept current until ctx ends.
func Follow(ctx context.Context, log *eventlog.Log) *Catalog {
	c := New()
	for _, kind := range api.Kinds() {
		log.WatchEntries(ctx, kind, func(_, now *eventlog.Entry) {
			if c.note(now); now.Exists() {
				c.Put(now.Object)
			} else {
				c.remove(now.Key)
				log.Fire(RemovalIn(now.Key.Tenant))
			}
		})
	}
	return c
}

func (c *Catalog) note(e *eventlog.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, at := range []group{{e.Key.Tenant, e.Key.Kind}, {e.Key.Tenant, "*"}, {"*", e.Key.Kind}, {"*", "*"}} {
		c.newest[at] = max(c.newest[at], e.Seq)
	}
}

// Newest is the sequence of the view's last event of a tenant and a kind, which may be "*".
func (c *Catalog) Newest(tenant, kind string) uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.newest[group{tenant, kind}]
}

// Put adds or replaces a resource.
func (c *Catalog) Put(o api.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := resource.KeyOf(o)
	c.countHost(o, 1)
	c.countInstance(o, 1)
	if old, replaced := c.items.ReplaceOrInsert(item{key, o}); replaced {
		c.countHost(old.object, -1)
		c.countInstance(old.object, -1)
	} else {
		c.counts[group{key.Tenant, key.Kind}]++
	}
}

func (c *Catalog) remove(key resource.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, found := c.items.Delete(item{Key: key}); found {
		c.countHost(old.object, -1)
		c.counts[group{key.Tenant, key.Kind}]--
		c.countInstance(old.object, -1)
	}
}

// Lookup returns a resource, or nil.
func (c *Catalog) Lookup(key resource.Key) api.Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found, _ := c.items.Get(item{Key: key})
	return found.object
}

// Count returns how many of a kind the tenant has.
func (c *Catalog) Count(tenant string, kind api.Kind) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.counts[group{tenant, kind.Token()}]
}

// Names returns the names of the tenant's resources of a kind, sorted.
func (c *Catalog) Names(tenant string, kind api.Kind) (names []string) {
	c.Find(tenant, kind, func(o api.Object) bool {
		names = append(names, o.Head().Metadata.Name)
		return false
	})
	return names
}

// Find returns the first by name of the tenant's resources of a kind that matches,
// or nil. match must not use the catalog.
func (c *Catalog) Find(tenant string, kind api.Kind, match func(api.Object) bool) api.Object {
	start := resource.Key{Tenant: tenant, Kind: kind.Token()}
	outside := func(i item) bool { return i.Kind != start.Kind || i.Tenant != tenant }
	if found, ok := c.first(start, func(i item) bool { return outside(i) || match(i.object) }); ok && !outside(found) {
		return found.object
	}
	return nil
}

// After yields the keys of last's kind that come after it, by tenant and name.
// It holds no lock while it yields.
func (c *Catalog) After(last resource.Key) iter.Seq[resource.Key] {
	return func(yield func(resource.Key) bool) {
		for at := last; ; {
			next, ok := c.first(at, func(i item) bool { return i.Key != at })
			if !ok || next.Kind != last.Kind || !yield(next.Key) {
				return
			}
			at = next.Key
		}
	}
}

// first returns the first item, from start on, that stop is true of.
func (c *Catalog) first(start resource.Key, stop func(item) bool) (found item, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	c.items.AscendGreaterOrEqual(item{Key: start}, func(i item) bool {
		found, ok = i, stop(i)
		return !ok
	})
	return found, ok
}
