package provisioning

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/resource"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// awaitsErase is true of a host that would be free, but for the evidence of its last wipe.
func awaitsErase(h *api.Host, unprovenAccepted bool) bool {
	if !resource.LacksErasure(h, unprovenAccepted) {
		return false
	}
	obstacle := resource.Obstacle(h)
	return obstacle == "" || obstacle == resource.ObstacleUnerased
}

// usesErasePlace counts a failed recovery too, until the operator recovers or
// cordons the host: what breaks a few erases must not quarantine every free host.
func usesErasePlace(h *api.Host) bool {
	failed := h.Status.Owner == nil && h.Status.Quarantine != nil && askedByRecovery(h)
	return recovering(h) || failed && !resource.IsSet(h.Spec.Cordoned)
}

// eraser starts the recovery of hosts that await an erase, a few of each type at a time.
type eraser struct {
	*provisioner
	changed reconcile.Signal
}

func newEraser(ctx context.Context, p *provisioner) *eraser {
	e := &eraser{provisioner: p, changed: reconcile.NewSignal()}
	eventlog.Watch(ctx, p.Log, func(old, now *api.Host) {
		if now != nil && e.due(now) || old != nil && usesErasePlace(old) {
			e.changed.Raise()
		}
	})
	records.Doubts(p.Log).Watch(ctx, func(string, *records.Doubt, *records.Doubt) { e.changed.Raise() })
	return e
}

func (e *eraser) due(h *api.Host) bool { return awaitsErase(h, e.Hosts.AcceptsUnprovenWipe()) }

func (e *eraser) run(ctx context.Context) {
	reconcile.Periodic{Name: "erasing free hosts that lack evidence", Logger: e.Logger, Wake: e.changed, Work: func(ctx context.Context) (time.Duration, error) {
		if err := e.round(ctx); err != nil {
			return time.Duration(e.Config.Provisioning.PollInterval), err
		}
		return idlePoll, nil
	}}.Run(ctx)
}

func (e *eraser) round(ctx context.Context) error {
	if !slices.ContainsFunc(eventlog.List[*api.Host](e.Log), e.due) {
		return nil
	}
	if err := e.Log.Sync(ctx); err != nil || records.InDoubt(e.Log) {
		return err
	}
	hosts, used := eventlog.List[*api.Host](e.Log), map[string]int{}
	for _, h := range hosts {
		if usesErasePlace(h) {
			used[h.Status.HostType]++
		}
	}
	for _, h := range hosts {
		if !e.due(h) || used[h.Status.HostType] >= e.Config.Provisioning.MaxErases {
			continue
		}
		used[h.Status.HostType]++
		if _, err := eventlog.Update(ctx, e.Log, api.Fleet, h.Metadata.Name, e.begin); err != nil && !errors.Is(err, eventlog.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (e *eraser) begin(h *api.Host) (events.What, error) {
	if e.due(h) {
		beginRecovery(h)
		resource.SetCondition(h, api.Condition{
			Type: api.ConditionRecovered, Status: api.False, Reason: "EraseDue", Message: "it was used and has no evidence of an erase, so it is erased before its next tenant",
		})
	}
	return events.Progressed, nil
}
