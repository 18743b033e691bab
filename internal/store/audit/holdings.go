package audit

import (
	"cmp"
	"maps"
	"reflect"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// HoldingKinds are those of which Holding can give anything.
func HoldingKinds() []api.Kind {
	return []api.Kind{api.KindOf(&api.Host{}), api.KindOf(&api.Instance{}), api.KindOf(&api.ExternalIP{}), api.KindOf(&api.Reservation{})}
}

// Holding gives the entry that begins what a resource now holds, or nil. A
// holding lasts until another entry ends it: it is a host's custody, or a
// running clock of usage. Its Since is the start as the resource tells it.
func (t *Trail) Holding(stored *eventlog.Entry) *events.AuditEntry {
	if !stored.Exists() {
		return nil
	}
	metered := func(since time.Time, meter events.Meter) *events.AuditEntry {
		e, meta := t.about(stored.Object), stored.Object.Head().Metadata
		meter.Labels = meta.Labels
		e.Type, e.Meter, e.Since = events.AuditUsageStarted, &meter, cmp.Or(since, meta.CreatedAt).Truncate(time.Millisecond)
		return &e
	}
	switch o := stored.Object.(type) {
	case *api.Host:
		if owner := o.Status.Owner; owner != nil {
			e := t.inCustody(o, *owner)
			e.Type = events.AuditHostClaimed
			if i, ok := eventlog.Get[*api.Instance](t.Log, owner.Tenant, owner.Name); ok && i.Status.Host != nil && i.Status.Host.Name == e.Host {
				e.Since = i.Status.Condition(api.ConditionHostAssigned).LastTransitionTime
			}
			return &e
		}
	case *api.Instance:
		if o.Status.Host != nil && o.Status.Leaving == "" && !resource.Deleting(o) {
			return metered(o.Status.Condition(api.ConditionHostAssigned).LastTransitionTime, events.Meter{HostType: o.Spec.HostType, Count: 1})
		}
	case *api.Reservation:
		if held := o.Status.Held; held > 0 && !resource.Deleting(o) {
			expiresAt := *cmp.Or(o.Spec.ExpiresAt, &time.Time{})
			e := metered(time.Time{}, events.Meter{HostType: o.Spec.HostType, Count: held, Idle: held - o.Status.InUse, ExpiresAt: expiresAt})
			// It is the operator's resource, and the usage of the Tenant that owns it.
			e.Tenant, e.TenantUID = o.Spec.Tenant, cmp.Or(o.Metadata.Owner, &api.OwnerRef{}).UID
			return e
		}
	case *api.ExternalIP:
		if o.Status.Address != "" {
			return metered(time.Time{}, events.Meter{Address: o.Status.Address, Count: 1})
		}
	}
	return nil
}

// Transition gives the entries that lead from one holding of a resource to the next. Either may be nil.
func Transition(was, is *events.AuditEntry) (entries []events.AuditEntry) {
	if was != nil && is != nil && was.UID == is.UID && was.Host == is.Host && sameMeter(was.Meter, is.Meter) {
		if is.Meter == nil || maps.Equal(was.Meter.Labels, is.Meter.Labels) {
			return nil
		}
		e := *is
		e.Type, e.Since = events.AuditUsageRelabelled, time.Time{}
		return []events.AuditEntry{e}
	}
	if was != nil {
		e := events.AuditEntry{Type: events.AuditHostReleased, Tenant: was.Tenant, TenantUID: was.TenantUID, Kind: was.Kind, Name: was.Name, UID: was.UID, Host: was.Host}
		if was.Meter != nil {
			meter := *was.Meter
			meter.Labels = nil
			e.Type, e.Meter, e.Since = events.AuditUsageStopped, &meter, was.Since
		}
		entries = append(entries, e)
	}
	if is != nil {
		e := *is
		e.Since = time.Time{}
		entries = append(entries, e)
	}
	return entries
}

// sameMeter leaves the labels out.
func sameMeter(a, b *events.Meter) bool {
	if a == nil || b == nil {
		return a == b
	}
	bare := func(m events.Meter) events.Meter {
		m.Labels, m.ExpiresAt = nil, m.ExpiresAt.UTC()
		return m
	}
	return reflect.DeepEqual(bare(*a), bare(*b))
}

// Holdings are those that are open at some place in the trail, each as the entry
// that began it, with its latest labels.
type Holdings map[resource.Key]*events.AuditEntry

// holderOf gives the key of the resource whose holding an entry is about.
func holderOf(e *events.AuditEntry) resource.Key {
	if e.Meter == nil {
		return resource.KeyFor[*api.Host](api.Fleet, e.Host)
	}
	if kind, _ := api.LookupKind(e.Kind); kind.Fleet {
		return resource.Key{Tenant: api.Fleet, Kind: e.Kind, Name: e.Name}
	}
	return resource.Key{Tenant: e.Tenant, Kind: e.Kind, Name: e.Name}
}

// HoldingEntry decodes a stored entry if it bears on holdings, and else gives nil.
func HoldingEntry(line []byte) *events.AuditEntry {
	switch TypeOf(line) {
	case events.AuditHostClaimed, events.AuditHostReleased, events.AuditUsageStarted, events.AuditUsageRelabelled, events.AuditUsageStopped, events.AuditCheckpoint:
		return Decode(line)
	}
	return nil
}

// Apply follows one entry, and gives the holding that it ends, if any.
func (h Holdings) Apply(e *events.AuditEntry) (ended *events.AuditEntry) {
	key := holderOf(e)
	switch e.Type {
	case events.AuditHostClaimed, events.AuditUsageStarted:
		ended, h[key] = h[key], e
	case events.AuditHostReleased, events.AuditUsageStopped:
		ended = h[key]
		delete(h, key)
	case events.AuditUsageRelabelled:
		if open := h[key]; open != nil {
			open.Meter = e.Meter
		}
	case events.AuditCheckpoint:
		for _, text := range e.Carried {
			if carried := Decode(text); carried != nil && h[holderOf(carried)] == nil {
				h[holderOf(carried)] = carried
			}
		}
	}
	return ended
}
