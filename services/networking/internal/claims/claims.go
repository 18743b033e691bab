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
	"github.com/metalbus/metalbus/services/networking/internal/interest"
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
	// Slot tells an instance's attachments apart.
	Slot int `json:"slot,omitempty"`
}

func (c Claim) key() string { return c.Of.UID + "." + c.Item }

// ItemTopic fires when the item is claimed or released.
func ItemTopic(of, item string) string { return "item " + of + "." + item }

// HolderTopic fires when the holder takes or releases a claim.
func HolderTopic(holder string) string { return "holder " + holder }

func freedTopic(of string) string { return "freed " + of }

// Book is the log's claims, and those that this process is about to write.
type Book struct {
	log     *eventlog.Log
	records eventlog.Records[Claim]
	board   *interest.Board
	// failed and settled count the writes that may or may not have been stored,
	// and those of them that the view has caught up with.
	failed, settled atomic.Int64

	mu      sync.Mutex
	items   map[string]map[string]Claim // by Of.UID, then item; with those being written
	held    map[string]map[string]Claim // by Holder.UID, then key; only stored ones
	cursors map[string]int
	moved   chan struct{} // closed and replaced when held changes
}

// Open loads the claims and follows them until ctx ends. changed is told of
// each that is stored or released, and must not block.
func Open(ctx context.Context, log *eventlog.Log, board *interest.Board, changed func(Claim)) *Book {
	b := &Book{
		log: log, records: eventlog.NewRecords[Claim](log, "claim"), board: board, moved: make(chan struct{}),
		items: map[string]map[string]Claim{}, held: map[string]map[string]Claim{}, cursors: map[string]int{},
	}
	b.records.Watch(ctx, func(_ string, old, now *Claim) {
		b.replace(old, now)
		for _, c := range []*Claim{old, now} {
			if c != nil {
				board.Fire(HolderTopic(c.Holder.UID))
				changed(*c)
			}
		}
	})
	return b
}

func (b *Book) replace(old, now *Claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.moved)
	b.moved = make(chan struct{})
	if old != nil {
		drop(b.held, old.Holder.UID, old.key())
		b.free(*old)
	}
	if now != nil {
		put(b.held, now.Holder.UID, now.key(), *now)
		put(b.items, now.Of.UID, now.Item, *now)
		b.board.Fire(ItemTopic(now.Of.UID, now.Item))
	}
}

func (b *Book) free(c Claim) {
	if drop(b.items, c.Of.UID, c.Item); b.items[c.Of.UID] == nil {
		delete(b.cursors, c.Of.UID)
	}
	b.board.Fire(ItemTopic(c.Of.UID, c.Item))
	b.board.Fire(freedTopic(c.Of.UID))
}

// Get returns the claim on one item.
func (b *Book) Get(of, item string) (Claim, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c, ok := b.items[of][item]
	return c, ok
}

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
		if _, stored := b.held[c.Holder.UID][c.key()]; stored {
			return true
		}
	}
	return false
}

// HeldBy returns a holder's claims, in no order.
func (b *Book) HeldBy(holder string) []Claim {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.held[holder]))
}

// Find returns a holder's claim on something of that kind, in that slot.
func (b *Book) Find(holder, kind string, slot int) (Claim, bool) {
	for _, c := range b.HeldBy(holder) {
		if c.Of.Kind == kind && c.Slot == slot {
			return c, true
		}
	}
	return Claim{}, false
}

// Holders returns all who hold a claim.
func (b *Book) Holders() []Party {
	b.mu.Lock()
	defer b.mu.Unlock()
	holders := make([]Party, 0, len(b.held))
	for _, held := range b.held {
		for _, c := range held {
			holders = append(holders, c.Holder)
			break
		}
	}
	return holders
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
