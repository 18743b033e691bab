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
	d.loop = reconcile.New(reconcile.Spec[*api.Instance]{Log: env.Log, Logger: env.Logger, Plan: d.plan})
	d.attached = eventlog.NewIndex(ctx, env.Log, func(h *api.Host) []string {
		if w := h.Status.Wired; w != nil && w.Mode == api.WiringAttached && w.Owner != nil {
			return []string{w.Manager}
		}
		return nil
	})
	d.leases.Watch(ctx, func(_ string, _, now *fabric.Lease) {
		if now != nil {
			d.wakeOwner(now.Handover.Host)
		}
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

func (d *discovery) wakeOwner(host string) {
	if h, ok := eventlog.Get[*api.Host](d.Log, api.Fleet, host); ok && h.Status.Wiring != nil {
		d.loop.Wake(h.Status.Wiring.Owner.Tenant, h.Status.Wiring.Owner.Name)
	}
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

// recorded gives the last lease that a port is known to have taken in a hand-over, or nil.
func (d *discovery) recorded(p port) *fabric.Lease {
	if lease := d.leases.Get(records.LeaseKey(p.mac)); lease != nil && lease.Handover == p.Handover {
		return lease
	}
	return nil
}

// polled gives those that a site's DHCP server now has for a port in a hand-over.
func (d *discovery) polled(p port) (leases []fabric.Lease) {
	for _, poll := range d.polls {
		leases = append(leases, poll.get(p)...)
	}
	return leases
}

func (d *discovery) hearsSystems(host string) bool {
	h, ok := eventlog.Get[*api.Host](d.Log, api.Fleet, host)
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
