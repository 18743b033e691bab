package ipdiscovery

import (
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// due reports whether to read now. Where a read is costly, it is made often
// only while a lease is awaited.
func (p *poll) due(hosts []*api.Host) bool {
	paced, ok := p.reader.(fabric.PacedLeaseReader)
	since := time.Since(p.lastRead)
	if !ok {
		return len(hosts) > 0 || since >= p.idleInterval()
	}
	if len(hosts) == 0 {
		p.note(nil, nil) // a fault that nobody looks for again must not stay a finding
		return false
	}
	return since >= paced.LeaseInterval() &&
		(since >= time.Duration(p.Config.Networking.ResyncInterval) || slices.ContainsFunc(hosts, p.awaitsLease))
}

func (p *poll) awaitsLease(h *api.Host) bool {
	handover := api.Handover{Host: h.Metadata.Name, Epoch: h.Status.Wired.Epoch}
	i := p.instanceIn(handover)
	if i == nil || i.Status.Power != api.PowerOn {
		return false
	}
	return !i.Status.IsTrue(api.ConditionIPDiscoveryComplete) || i.Status.AddressesOf == nil || *i.Status.AddressesOf != handover
}
