package ipdiscovery

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/metalbus/metalbus/internal/fabric"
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
	manager string
	reader  fabric.LeaseReader
	// lastRead is when a read last succeeded.
	lastRead time.Time

	mu    sync.Mutex
	taken map[port][]string
}

func (p *poll) get(of port) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Concat(p.taken[port{Handover: of.Handover, mac: of.mac}], p.taken[of])
}

// read keeps what it knew when it fails.
func (p *poll) read(ctx context.Context) (time.Duration, error) {
	pause := time.Duration(p.Config.Networking.LeasePollInterval)
	// The hosts come first: a list that is older than a host's hand-over may hold
	// a lease that networking never saw, and so did not mark as old.
	hosts := p.attached.Get(p.manager)
	if len(hosts) == 0 || !p.due(hosts) {
		return pause, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(p.Config.Networking.CallTimeout))
	defer cancel()
	leases, err := p.reader.Leases(ctx)
	if err != nil {
		return pause, err
	}
	p.lastRead = time.Now()
	taken := match(hosts, leases)
	p.mu.Lock()
	before := p.taken
	p.taken = taken
	p.mu.Unlock()
	for port, addresses := range taken {
		if !slices.Equal(before[port], addresses) {
			p.wakeOwner(port.Host)
		}
	}
	return pause, nil
}

// match gives each port the leases that it took after its host was attached.
func match(hosts []*api.Host, leases []fabric.Lease) map[port][]string {
	byMAC := map[string][]fabric.Lease{}
	for _, lease := range leases {
		if mac, err := net.ParseMAC(lease.MAC); err == nil {
			byMAC[mac.String()] = append(byMAC[mac.String()], lease)
		}
	}
	taken := map[port][]string{}
	for _, h := range hosts {
		handover := api.Handover{Host: h.Metadata.Name, Epoch: h.Status.Wired.Epoch}
		for _, i := range h.Status.Interfaces {
			for _, lease := range byMAC[i.MAC] {
				fresh := lease.Handover == handover
				if lease.Handover == (api.Handover{}) {
					fresh = lease.Subnet != "" || !slices.Contains(h.Status.Wired.OldLeases[i.MAC], lease.Mark)
				}
				if p := (port{Handover: handover, mac: i.MAC, subnet: lease.Subnet}); fresh {
					taken[p] = append(taken[p], lease.Address)
				}
			}
		}
	}
	return taken
}
