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

// The terms of the eraser's index.
const (
	termUnerased = "unerased"
	termErasing  = "erasing"
)

// eraseTerms counts a failed recovery as erasing too, until the operator recovers or
// cordons the host: what breaks a few erases must not quarantine every free host.
func (p *provisioner) eraseTerms(h *api.Host) []string {
	failed := h.Status.Owner == nil && h.Status.Quarantine != nil && askedByRecovery(h)
	switch {
	case resource.Recovering(h) || failed && !resource.IsSet(h.Spec.Cordoned):
		return []string{termErasing}
	case h.Status.Owner == nil && resource.LacksErasure(h, p.Hosts.AcceptsUnprovenWipe()):
		return []string{termUnerased}
	}
	return nil
}

// awaitsErase is true of a host that would be free, but for the evidence of its last wipe.
func (p *provisioner) awaitsErase(h *api.Host) bool {
	return resource.LacksErasure(h, p.Hosts.AcceptsUnprovenWipe()) && p.obstacle(h) == resource.ObstacleUnerased
}

// runEraser starts the recovery of hosts that await an erase, a few of each type at a time.
func (p *provisioner) runEraser(ctx context.Context) {
	hosts, changed := eventlog.NewIndex(ctx, p.Log, p.eraseTerms), reconcile.NewSignal()
	r := p.Log.NewReader(changed.Raise)
	defer r.Forget()
	records.Doubts(p.Log).Watch(ctx, func(string, *records.Doubt, *records.Doubt) { changed.Raise() })
	reconcile.Periodic{Name: "erasing free hosts that lack evidence", Logger: p.Logger, Wake: changed, Work: func(ctx context.Context) (time.Duration, error) {
		unerased, pause := hosts.Follow(r, termUnerased), idlePoll
		for _, h := range unerased {
			if left := resource.NewFor(h); left > 0 { // the wait for its health may end with no event
				pause = min(pause, left)
			}
		}
		if !slices.ContainsFunc(unerased, p.awaitsErase) {
			return pause, nil
		}
		err := p.Log.Sync(ctx)
		if err == nil && !records.InDoubt(p.Log) {
			err = p.beginErases(ctx, hosts.Get(termUnerased), hosts.Follow(r, termErasing))
		}
		if err != nil {
			return time.Duration(p.Config.Provisioning.PollInterval), err
		}
		return pause, nil
	}}.Run(ctx)
}

func (p *provisioner) beginErases(ctx context.Context, unerased, erasing []*api.Host) error {
	used := map[string]int{}
	for _, h := range erasing {
		used[h.Status.HostType]++
	}
	for _, h := range unerased {
		if !p.awaitsErase(h) || used[h.Status.HostType] >= p.Config.Provisioning.MaxErases {
			continue
		}
		used[h.Status.HostType]++
		if _, err := eventlog.Update(ctx, p.Log.Declare(eraserWrites), api.Fleet, h.Metadata.Name, p.beginErase); err != nil && !errors.Is(err, eventlog.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (p *provisioner) beginErase(h *api.Host) (events.What, error) {
	if p.awaitsErase(h) {
		beginRecovery(h)
		resource.SetCondition(h, api.Condition{
			Type: api.ConditionRecovered, Status: api.False, Reason: "EraseDue", Message: "it was used and has no evidence of an erase, so it is erased before its next tenant",
		})
	}
	return events.Progressed, nil
}
