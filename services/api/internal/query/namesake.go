package query

import (
	"context"

	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/services/api/internal/history"
)

// ownEvents tells a tenant's events from those of an earlier tenant of the same
// name, which was someone else. It goes by the log's order, since the clocks of
// the services' machines may disagree.
func (a *Answerer) ownEvents(ctx context.Context, reader *history.Reader, name string) (func(*history.Event) bool, error) {
	tenant, known := eventlog.Get[*api.Tenant](a.Log, api.Fleet, name)
	if !known {
		return func(*history.Event) bool { return true }, nil
	}
	created, found := a.creations.Load(tenant.Metadata.UID)
	if !found {
		seq, err := creation(ctx, reader, tenant)
		if err != nil {
			return nil, err
		}
		created, _ = a.creations.LoadOrStore(tenant.Metadata.UID, seq)
	}
	if seq := created.(uint64); seq != 0 {
		return func(e *history.Event) bool { return e.Seq > seq }, nil
	}
	return func(e *history.Event) bool { return !e.Time.Before(tenant.Metadata.CreatedAt) }, nil
}

// creation is the sequence of the Tenant's first event, or 0 if that is no longer kept.
func creation(ctx context.Context, reader *history.Reader, tenant *api.Tenant) (uint64, error) {
	for after := uint64(0); ; {
		event, err := reader.Next(ctx, resource.KeyOf(tenant), after)
		if event == nil {
			return 0, err
		}
		o, err := event.Object()
		if err != nil {
			return 0, err
		}
		switch meta := o.Head().Metadata; {
		case meta.UID != tenant.Metadata.UID:
			after = event.Seq
		case meta.Revision == 1:
			return event.Seq, nil
		default:
			return 0, nil
		}
	}
}
