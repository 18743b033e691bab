// Package ipdiscovery learns which address each port of an instance really
// has, keeps that current, and looks for a sign of life after each start.
package ipdiscovery

import (
	"context"
	"slices"
	"sync"

	"github.com/metalbus/metalbus/internal/control/reconcile"
	"github.com/metalbus/metalbus/internal/control/service"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/eventlog"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

type discovery struct {
	service.Env
	loop   *reconcile.Loop[*api.Instance]
	leases eventlog.Records[fabric.Lease]
	// attached has the hosts that are on their subnets, by manager.
	attached *eventlog.Index[*api.Host]
	polls    []*poll
	// changed is raised when the findings may be out of date.
	changed reconcile.Signal
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	d := &discovery{Env: env, leases: records.Leases(env.Log), changed: reconcile.NewSignal()}
	d.loop = reconcile.New(reconcile.Spec[*api.Instance]{
		Log: env.Log, Logger: env.Logger, Plan: d.plan, Writes: writes,
		Concerns: func(_, now *api.Instance) bool { return booted(now) || !current(now) || !showsStatedAddress(now) },
	})
	d.attached = eventlog.NewIndex(ctx, env.Log, func(h *api.Host) []string {
		if w := h.Status.Wired; w != nil && w.Mode == api.WiringAttached && w.Owner != nil {
			return []string{w.Manager}
		}
		return nil
	})
	var running sync.WaitGroup
	for _, m := range env.Managers {
		if reader, ok := m.Driver.(fabric.LeaseReader); ok && m.Role == fabric.RoleFabric {
			p := &poll{discovery: d, manager: m, reader: reader}
			d.polls = append(d.polls, p)
			periodic := reconcile.Periodic{Name: "reading the leases of the manager " + m.Name, Logger: env.Logger, Work: p.read}
			running.Go(func() { periodic.Run(ctx) })
		}
	}
	report := reconcile.Periodic{Name: "reporting on the DHCP servers", Logger: env.Logger, Work: d.report, Wake: d.changed}
	running.Go(func() { report.Run(ctx) })
	d.loop.Run(ctx)
	running.Wait()
	return nil
}

// instanceIn gives nil once the host has been asked to move on.
func (d *discovery) instanceIn(handover api.Handover) *api.Instance {
	h, ok := eventlog.Get[*api.Host](d.Log, api.Fleet, handover.Host)
	if !ok || h.Status.Wiring == nil || h.Status.Wiring.Epoch != handover.Epoch {
		return nil
	}
	i, _ := eventlog.Get[*api.Instance](d.Log, h.Status.Wiring.Owner.Tenant, h.Status.Wiring.Owner.Name)
	return i
}

// takenIn gives a port's recorded lease if that is of the hand-over, or else nil.
func takenIn(handover api.Handover, recorded *fabric.Lease) *fabric.Lease {
	if recorded != nil && recorded.Handover == handover {
		return recorded
	}
	return nil
}

// polledTopic fires when a site's DHCP server has other leases for the host of that name.
type polledTopic string

// polled gives the leases that a site's DHCP server now has for a port in a hand-over.
func (d *discovery) polled(r *eventlog.Reader, p port) (leases []fabric.Lease) {
	r.Await(polledTopic(p.Host))
	for _, poll := range d.polls {
		leases = append(leases, poll.get(p)...)
	}
	return leases
}

func (d *discovery) hearsSystems(r *eventlog.Reader, host string) bool {
	h, ok := eventlog.Follow[*api.Host](r, api.Fleet, host)
	return ok && h.Status.Wired != nil && slices.ContainsFunc(d.Managers, func(m fabric.Manager) bool {
		return m.Role == fabric.RoleFabric && m.Name == h.Status.Wired.Manager && traitsOf(m).HearsSystems
	})
}

func traitsOf(m fabric.Manager) fabric.Traits {
	if ports, ok := m.Driver.(fabric.Ports); ok {
		return ports.Traits()
	}
	return fabric.Traits{}
}
