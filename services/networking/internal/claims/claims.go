// Package claims records in the log who holds which address or segment, and
// who uses which resource.
package claims

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Party is either end of a claim. One without a Kind is no resource.
type Party struct {
	Kind   string `json:"kind,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	Name   string `json:"name"`
	UID    string `json:"uid"`
}

// PartyOf returns o as a party.
func PartyOf(o api.Object) Party {
	m := &o.Head().Metadata
	return Party{Kind: api.KindOf(o).Name, Tenant: m.Tenant, Name: m.Name, UID: m.UID}
}

// Part stands for a second sort of item that the party has. Its claims are counted
// apart from the party's, and none can be taken once the party is being deleted.
func (p Party) Part(name string) Party {
	p.UID += "+" + name
	return p
}

// Key returns the key of the party's resource.
func (p Party) Key() resource.Key {
	return resource.Key{Tenant: p.Tenant, Kind: strings.ToLower(p.Kind), Name: p.Name}
}

// Claim gives one item of something to one holder. Of is not removed while it stands.
type Claim struct {
	Of Party `json:"of"`
	// Item is what only one can have: an address, a number or a role. For a use
	// that many can share, it is the holder's uid.
	Item   string `json:"item"`
	Holder Party  `json:"holder"`
	// Slot puts an instance's claims on addresses in the order in which it took them.
	Slot int `json:"slot,omitempty"`
}

// Use is a claim on something that many can share.
func Use(user, used Party) Claim { return Claim{Of: used, Item: user.UID, Holder: user} }

func (c Claim) key() string { return c.Of.UID + "." + c.Item }

// record is a claim as stored. It may carry uses by the same holder, which no
// other contends for, and which so need no write of their own.
type record struct {
	Claim
	Uses []Party `json:"uses,omitempty"`
}

func (r *record) claims() []Claim {
	if r == nil {
		return nil
	}
	all := []Claim{r.Claim}
	for _, used := range r.Uses {
		all = append(all, Use(r.Holder, used))
	}
	return all
}

type (
	// itemTopic fires when the item is claimed or released.
	itemTopic struct{ of, item string }
	// holderTopic fires when the holder takes or releases a claim.
	holderTopic string
	// freedTopic fires when any item of something is released.
	freedTopic string
)

// Book is the log's claims, and those that this process is about to write.
type Book struct {
	log     *eventlog.Log
	records eventlog.Records[record]
	// failed and settled count the writes that may or may not have been stored,
	// and those of them that the view has caught up with.
	failed, settled atomic.Int64

	mu      sync.Mutex
	items   map[string]map[string]Claim // by Of.UID, then item; with those being written
	held    map[string]map[string]Claim // by Holder.UID, then key; only stored ones
	sources map[string][]string         // by a claim's key, those of the records that have it
	cursors map[string]*cursor          // by Of.UID
}

// Open loads the claims and follows them until ctx ends. changed is told of
// each that is stored or released, and must not block.
func Open(ctx context.Context, log *eventlog.Log, changed func(Claim)) *Book {
	b := &Book{
		log: log, records: eventlog.NewRecords[record](log, "claim"), sources: map[string][]string{},
		items: map[string]map[string]Claim{}, held: map[string]map[string]Claim{}, cursors: map[string]*cursor{},
	}
	b.records.Watch(ctx, func(key string, old, now *record) {
		was, is := old.claims(), now.claims()
		b.replace(key, was, is)
		for _, c := range slices.Concat(was, is) {
			log.Fire(holderTopic(c.Holder.UID))
			changed(c)
		}
	})
	return b
}

func (b *Book) replace(key string, was, is []Claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range was {
		if b.sources[c.key()] = slices.DeleteFunc(b.sources[c.key()], func(source string) bool { return source == key }); len(b.sources[c.key()]) == 0 {
			delete(b.sources, c.key())
			drop(b.held, c.Holder.UID, c.key())
			b.free(c)
		}
	}
	for _, c := range is {
		put(b.held, c.Holder.UID, c.key(), c)
		put(b.items, c.Of.UID, c.Item, c)
		b.sources[c.key()] = append(b.sources[c.key()], key)
		b.log.Fire(itemTopic{c.Of.UID, c.Item})
	}
}

func (b *Book) free(c Claim) {
	if drop(b.items, c.Of.UID, c.Item); b.items[c.Of.UID] == nil {
		delete(b.cursors, c.Of.UID)
	} else if at := b.cursors[c.Of.UID]; at != nil && len(at.freed) < at.size {
		at.freed = append(at.freed, c.Item)
	}
	b.log.Fire(itemTopic{c.Of.UID, c.Item})
	b.log.Fire(freedTopic(c.Of.UID))
}

// Get returns the claim on one item.
func (b *Book) Get(of, item string) (Claim, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c, ok := b.items[of][item]
	return c, ok
}

// Follow is Get through a reader.
func (b *Book) Follow(r *eventlog.Reader, of, item string) (Claim, bool) {
	r.Await(itemTopic{of, item})
	return b.Get(of, item)
}

// AwaitHolder wakes r when the holder next takes or releases a claim.
func (b *Book) AwaitHolder(r *eventlog.Reader, holder string) { r.Await(holderTopic(holder)) }

// On returns the claims on something, in no order.
func (b *Book) On(of string) []Claim {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.items[of]))
}

// Count returns how many claims there are on something.
func (b *Book) Count(of string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.items[of])
}

// InUse reports whether a claim on something is stored, and not only being tried.
func (b *Book) InUse(of string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.items[of] {
		if b.stored(c) {
			return true
		}
	}
	return false
}

func (b *Book) stored(c Claim) bool { return b.held[c.Holder.UID][c.key()] == c }

// HeldBy returns a holder's claims, in no order.
func (b *Book) HeldBy(holder string) []Claim {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.held[holder]))
}

// Find returns a holder's claim on something of that kind, in that slot.
func (b *Book) Find(holder, kind string, slot int) (Claim, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.held[holder] {
		if c.Of.Kind == kind && c.Slot == slot {
			return c, true
		}
	}
	return Claim{}, false
}

// All returns every claim that is stored, in no order.
func (b *Book) All() (all []Claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, held := range b.held {
		all = slices.AppendSeq(all, maps.Values(held))
	}
	return all
}

func put(groups map[string]map[string]Claim, group, key string, c Claim) {
	if groups[group] == nil {
		groups[group] = map[string]Claim{}
	}
	groups[group][key] = c
}

func drop(groups map[string]map[string]Claim, group, key string) {
	if delete(groups[group], key); len(groups[group]) == 0 {
		delete(groups, group)
	}
}
