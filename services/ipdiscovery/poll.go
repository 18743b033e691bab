package ipdiscovery

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/store/records"
	"github.com/metalbus/metalbus/pkg/api"
)

// port is one interface in one hand-over.
type port struct {
	api.Handover
	mac string
	// subnet is the uid of the one that it is on, for leases that name theirs.
	subnet string
}

// poll reads a manager's leases once for all its hosts.
type poll struct {
	*discovery
	manager fabric.Manager
	reader  fabric.LeaseReader
	// lastRead is when a read last succeeded.
	lastRead time.Time

	mu    sync.Mutex
	taken map[port][]fabric.Lease
	// all and err are what the last read gave.
	all []fabric.Lease
	err error
}

func (p *poll) get(of port) []fabric.Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Concat(p.taken[port{Handover: of.Handover, mac: of.mac}], p.taken[of])
}

// read keeps what it knew when it fails.
func (p *poll) read(ctx context.Context) (time.Duration, error) {
	pause := time.Duration(p.Config.Networking.LeasePollInterval)
	// The hosts come first: a list that is older than a host's hand-over may hold
	// a lease that networking never saw, and so did not mark as old.
	hosts := p.attached.Get(p.manager.Name)
	if !p.due(hosts) {
		return pause, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(p.Config.Networking.CallTimeout))
	defer cancel()
	leases, err := p.reader.Leases(ctx)
	if p.note(leases, err); err != nil {
		return pause, err
	}
	p.lastRead = time.Now()
	taken := match(hosts, leases)
	for port, leases := range taken {
		if err := p.date(ctx, port, leases); err != nil {
			return pause, err
		}
	}
	p.mu.Lock()
	before := p.taken
	p.taken = taken
	p.mu.Unlock()
	for port, leases := range taken {
		if !slices.Equal(before[port], leases) {
			p.Log.Fire(polledTopic(port.Host))
		}
	}
	return pause, nil
}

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

func (p *poll) note(leases []fabric.Lease, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if (err == nil) != (p.err == nil) || len(leases) != len(p.all) {
		p.changed.Raise()
	}
	p.all, p.err = leases, err
}

// date records the boot in which a port's leases were last seen to be taken,
// which the site's server does not say.
func (p *poll) date(ctx context.Context, of port, leases []fabric.Lease) error {
	var marks, known []string
	for _, lease := range leases {
		if !lease.Lasting() {
			marks = append(marks, lease.Mark)
		}
	}
	if last := takenIn(of.Handover, p.leases.Get(records.LeaseKey(of.mac))); last != nil {
		known = strings.Split(last.Mark, "\n")
	}
	if !slices.ContainsFunc(marks, func(mark string) bool { return !slices.Contains(known, mark) }) {
		return nil
	}
	if err := p.Log.Sync(ctx); err != nil {
		return err
	}
	return p.leases.Update(ctx, records.LeaseKey(of.mac), func(last *fabric.Lease) (*fabric.Lease, error) {
		// Networking drops the record when the host moves on.
		i := p.instanceIn(of.Handover)
		if i == nil {
			return last, nil
		}
		return &fabric.Lease{MAC: of.mac, Handover: of.Handover, Mark: strings.Join(marks, "\n"), Boot: bootOf(i)}, nil
	})
}

// match gives each port the leases that it took after its host was attached.
func match(hosts []*api.Host, leases []fabric.Lease) map[port][]fabric.Lease {
	byMAC := map[string][]fabric.Lease{}
	for _, lease := range leases {
		if mac, err := net.ParseMAC(lease.MAC); err == nil && !lease.Firmware {
			byMAC[mac.String()] = append(byMAC[mac.String()], lease)
		}
	}
	taken := map[port][]fabric.Lease{}
	for _, h := range hosts {
		handover := api.Handover{Host: h.Metadata.Name, Epoch: h.Status.Wired.Epoch}
		for _, i := range h.Status.Interfaces {
			for _, lease := range byMAC[i.MAC] {
				fresh := lease.Handover == handover
				if lease.Handover == (api.Handover{}) {
					fresh = lease.Subnet != "" || !slices.Contains(h.Status.Wired.OldLeases[i.MAC], lease.Mark)
				}
				if p := (port{Handover: handover, mac: i.MAC, subnet: lease.Subnet}); fresh {
					taken[p] = append(taken[p], lease)
				}
			}
		}
	}
	return taken
}
