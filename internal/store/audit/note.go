package audit

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
)

// Note implements eventlog.Auditor. It is in base64, so that no server takes
// a user's text for a header of its own.
func (t *Trail) Note(service string, what events.What, prev, next *eventlog.Entry) (string, error) {
	if !prev.Exists() || prev.Object.Head().Metadata.UID != next.Object.Head().Metadata.UID {
		prev = &eventlog.Entry{Key: next.Key}
	}
	entries := t.changeOf(what, prev, next)
	if host, ok := next.Object.(*api.Host); ok {
		// A host's events keep the cause of earlier ones, which may be another tenant's.
		if len(entries) > 0 && next.Cause.Request != prev.Cause.Request {
			attribute(&entries[0], next.Cause)
		}
		was, _ := prev.Object.(*api.Host)
		entries = append(entries, t.careOf(was, host)...)
	} else {
		entries = append(entries, t.revocationOf(prev.Object, next.Object)...)
		for i := range entries {
			attribute(&entries[i], next.Cause)
		}
	}
	if entries = append(entries, Transition(t.Holding(prev), t.Holding(next))...); len(entries) == 0 {
		return "", nil
	}
	now := t.Now()
	for i := range entries {
		entries[i].Time, entries[i].Service = now, service
	}
	data, err := json.Marshal(entries)
	t.spending.add(entries[0].TenantUID, len(data))
	return base64.StdEncoding.EncodeToString(data), err
}

func attribute(e *events.AuditEntry, cause eventlog.Cause) {
	e.AuthID, e.AuthType, e.Cause, e.Request = cause.AuthID, cause.AuthType, cause.Cause, cut(cause.CorrelationID, maxNameBytes)
}

// about begins an entry about a resource, in its tenant's part.
func (t *Trail) about(o api.Object) events.AuditEntry {
	key := resource.KeyOf(o)
	e := events.AuditEntry{Tenant: key.Tenant, Kind: key.Kind, Name: key.Name, UID: o.Head().Metadata.UID}
	if tenant := t.tenant(key.Tenant); tenant != nil {
		e.TenantUID = tenant.Metadata.UID
	}
	switch o := o.(type) {
	case *api.Host:
		e.Host = key.Name
	case *api.Instance:
		if o.Status.Host != nil {
			e.Host = o.Status.Host.Name
		}
	}
	return e
}

// routine are the events of a host that say nothing of its custody, or whose
// entries follow from its status.
var routine = []events.What{
	events.Updated, events.Progressed, events.HealthChanged, events.Overdue, events.Ready,
	events.Claimed, events.Wiped, events.Released, events.Quarantined,
}

// changeOf gives an entry if a resource is made, changed or deleted, and none for its progress.
func (t *Trail) changeOf(what events.What, prev, next *eventlog.Entry) []events.AuditEntry {
	was, is := api.Metadata{}, next.Object.Head().Metadata
	if prev.Object != nil {
		was = prev.Object.Head().Metadata
	}
	_, isHost := next.Object.(*api.Host)
	named := isHost && !slices.Contains(routine, what)
	edited := prev.Object == nil || was.Generation != is.Generation || !maps.Equal(was.Labels, is.Labels) || !maps.Equal(was.Annotations, is.Annotations)
	if !named && !edited && reflect.DeepEqual(was.Deletion, is.Deletion) {
		return nil
	}
	e := t.about(next.Object)
	if edited {
		var more int
		if e.Changes, more = changes(prev.JSON, next.JSON); more > 0 {
			e.Message = fmt.Sprintf("%d more fields have changed", more)
		}
	}
	switch {
	case named:
	case !next.Exists():
		what = events.Deleted
	case prev.Object == nil:
		what = events.Created
	case !reflect.DeepEqual(was.Deletion, is.Deletion):
		if what = events.Deleting; resource.Forced(next.Object) {
			e.Message = "the deletion is forced"
		}
	default:
		what = events.Updated
	}
	e.Type = e.Kind + "." + string(what)
	return []events.AuditEntry{e}
}

// careOf gives the entries of a host's wipes and quarantines. was may be nil.
func (t *Trail) careOf(was, host *api.Host) (entries []events.AuditEntry) {
	var before api.HostStatus
	if was != nil {
		before = was.Status
	}
	if wipe := host.Status.LastWipe; wipe != nil && (before.LastWipe == nil || !before.LastWipe.FinishedAt.Equal(wipe.FinishedAt)) {
		e := t.inCustody(host, wipe.Owner)
		e.Type, e.Wipe, e.Message = events.AuditHostWiped, wipe, cut(resource.Evidence(host), maxMessageBytes)
		entries = append(entries, e)
	}
	switch q := host.Status.Quarantine; {
	case q != nil && (before.Quarantine == nil || before.Quarantine.Reason != q.Reason):
		e := t.about(host)
		e.Type, e.Message = events.AuditHostQuarantined, cut(q.Reason+": "+q.Message, maxMessageBytes)
		entries = append(entries, e)
	case q == nil && before.Quarantine != nil:
		e := t.about(host)
		e.Type = events.AuditHostRecovered
		entries = append(entries, e)
	}
	return entries
}

// inCustody begins an entry about the host's owner, which is an instance or, in
// a recovery, the host itself. A later tenant of the owner's name does not get it.
func (t *Trail) inCustody(host *api.Host, owner api.Owner) events.AuditEntry {
	if owner.Tenant == "" || owner.Tenant == api.Fleet {
		return t.about(host)
	}
	key := resource.KeyFor[*api.Instance](owner.Tenant, owner.Name)
	e := events.AuditEntry{Tenant: owner.Tenant, Kind: key.Kind, Name: owner.Name, UID: owner.UID, Host: host.Metadata.Name}
	if instance, tenant := t.Log.Peek(key), t.tenant(owner.Tenant); tenant != nil && instance.Exists() && instance.Object.Head().Metadata.UID == owner.UID {
		e.TenantUID = tenant.Metadata.UID
	}
	return e
}
