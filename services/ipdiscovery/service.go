// Package ipdiscovery learns which address each port of an instance really
// has, and keeps that current.
package ipdiscovery

import (
	"context"
	"sync"

	"github.com/metalbus/metalbus/internal/eventlog"
	"github.com/metalbus/metalbus/internal/fabric"
	"github.com/metalbus/metalbus/internal/ledger"
	"github.com/metalbus/metalbus/internal/reconcile"
	"github.com/metalbus/metalbus/internal/service"
	"github.com/metalbus/metalbus/pkg/api"
)

type discovery struct {
	service.Env
	loop   *reconcile.Loop[*api.Instance]
	leases eventlog.Records[fabric.Lease]
	// attached has the hosts that are on their subnets, by manager.
	attached *eventlog.Index[*api.Host]
	polls    []*poll
}

// Run runs the service until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	d := &discovery{Env: env, leases: ledger.Leases(env.Log)}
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
			p := &poll{discovery: d, manager: m.Name, reader: reader}
			d.polls = append(d.polls, p)
			periodic := reconcile.Periodic{Name: "reading the leases of the manager " + m.Name, Logger: env.Logger, Work: p.read}
			running.Go(func() { periodic.Run(ctx) })
		}
	}
	d.loop.Run(ctx)
	running.Wait()
	return nil
}

func (d *discovery) wakeOwner(host string) {
	if h, ok := eventlog.Get[*api.Host](d.Log, api.Fleet, host); ok && h.Status.Wiring != nil {
		d.loop.Wake(h.Status.Wiring.Owner.Tenant, h.Status.Wiring.Owner.Name)
	}
}

// leasesOf returns the addresses that a port has taken in a hand-over, as the
// DHCP server tells them.
func (d *discovery) leasesOf(p port) (addresses []string) {
	if lease := d.leases.Get(ledger.LeaseKey(p.mac)); lease != nil && lease.Handover == p.Handover {
		addresses = append(addresses, lease.Address)
	}
	for _, poll := range d.polls {
		addresses = append(addresses, poll.get(p)...)
	}
	return addresses
}
