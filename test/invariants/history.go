package invariants

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"sync"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/testkit/eventcheck"
	"github.com/metalbus/metalbus/pkg/api"
)

// history is what the log says, once it has been replayed.
type history struct {
	// last has every uid's last state, and named that of each name's last uid.
	last  map[string]api.Object
	named map[resource.Key]api.Object
	// whole marks the uids whose first event the log still has.
	whole map[string]bool
	// moving marks the uids that changed while the evidence was read.
	moving map[string]bool
	// askedFor has each instance's uid with each subnet that its spec has ever named.
	askedFor map[[2]string]bool
	// attachFirst is true if any class has let a host be imaged on its subnets.
	attachFirst bool
	disks       *disks
	spared      *spared
	capacity    *capacity
	*owners
}

func replay(e Evidence, v *violations) *history {
	h := &history{
		last: map[string]api.Object{}, named: map[resource.Key]api.Object{}, askedFor: map[[2]string]bool{},
		whole: map[string]bool{}, moving: map[string]bool{}, disks: newDisks(e.UnprovenWipes), spared: newSpared(), owners: newOwners(), capacity: newCapacity(),
	}
	repairs := newRepairs(e.Remediation)
	for _, raw := range e.Events {
		event, now := decode(raw, v)
		if now == nil {
			continue
		}
		before := h.follow(now, v)
		switch now := now.(type) {
		case *api.Host:
			before, _ := before.(*api.Host)
			h.followHost(cmp.Or(before, &api.Host{}), now, v)
		case *api.Instance:
			before, _ := before.(*api.Instance)
			h.followInstance(now)
			repairs.followInstance(before, now, event.Time, v)
		case *api.HealthPolicy:
			repairs.followPolicy(now)
		case *api.NetworkClass:
			h.attachFirst = h.attachFirst || now.Spec.AttachBeforeImaging
		}
		h.followSubnets(now)
		h.followHoldings(before, now, v)
		h.followCapacity(before, now, v)
		h.disks.follow(now, event.Time, v)
		h.spared.follow(now, event.Time, v)
	}
	for _, raw := range e.Later {
		event, now := decode(raw, v)
		if now == nil {
			continue
		}
		if e.Idle {
			v.add(7, "the idle system wrote %s for %s", event.Type, resource.KeyOf(now))
		}
		h.disks.follow(now, event.Time, v)
		h.spared.follow(now, event.Time, v)
		h.moving[now.Head().Metadata.UID] = true
		h.followSubnets(now)
		if host, ok := now.(*api.Host); ok {
			h.claimed[tenure{host.Metadata.Name, ownerUID(host)}] = true
		}
	}
	return h
}

// wellFormed has the digests of events that fit their schema. Finding that out
// is most of a check's cost, and a test may check one growing log many times.
var wellFormed sync.Map

func checkForm(raw []byte) (err error) {
	digest := sha256.Sum256(raw)
	if _, known := wellFormed.Load(digest); !known {
		if err = eventcheck.Event(raw); err == nil {
			wellFormed.Store(digest, true)
		}
	}
	return err
}

func decode(raw []byte, v *violations) (event events.Event, o api.Object) {
	err := checkForm(raw)
	if err == nil {
		err = json.Unmarshal(raw, &event)
	}
	if err == nil {
		o, err = event.Object()
	}
	if err != nil {
		v.add(7, "an event is not well formed: %v: %.200s", err, raw)
		return event, nil
	}
	return event, o
}

// follow takes in any resource's next event, and returns its last, or nil.
func (h *history) follow(now api.Object, v *violations) (before api.Object) {
	meta, key := now.Head().Metadata, resource.KeyOf(now)
	before, namesake := h.last[meta.UID], h.named[key]
	h.last[meta.UID], h.named[key] = now, now
	if before == nil {
		h.whole[meta.UID] = meta.Revision == 1
		if namesake != nil && meta.Revision != 1 {
			v.add(7, "%s begins again at revision %d", key, meta.Revision)
		}
		if namesake != nil && !resource.Deleted(namesake) {
			v.add(5, "%s gave way to another of its name without a deletion", key)
		}
		return nil
	}
	if was := before.Head().Metadata.Revision; meta.Revision != was+1 {
		v.add(7, "%s went from revision %d to %d", key, was, meta.Revision)
	}
	if resource.Deleted(before) {
		v.add(5, "%s has an event after its deletion", key)
	}
	return before
}

func (h *history) followSubnets(o api.Object) {
	if i, ok := o.(*api.Instance); ok {
		for _, a := range i.Spec.NetworkAttachments {
			h.askedFor[[2]string{i.Metadata.UID, a.Subnet}] = true
		}
	}
}

func (h *history) gone(uid string) bool { return h.last[uid] != nil && resource.Deleted(h.last[uid]) }

// steady reports whether what the log says of o must show in the rest of the
// evidence: Metalbus records an intent before it takes anything away.
func (h *history) steady(o api.Object) bool {
	return !resource.Deleting(o) && !h.moving[o.Head().Metadata.UID]
}

func find[T api.Object](h *history, tenant, name string) (T, bool) {
	o, ok := h.named[resource.KeyFor[T](tenant, name)].(T)
	return o, ok && !resource.Deleted(o)
}
