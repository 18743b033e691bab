// Package ovn is the network manager for sites that route with OVN. It writes OVN's
// northbound database and sets hosts' switch ports. No packet needs it to be running.
//
// A subnet is a VLAN that the gateways reach through a localnet port, and a network is
// a router. Each router has a link of its own to the edge router, which alone has an
// address outside:
//
//	host ─ VLAN ─ subnet's switch ─ network's router (NAT) ─ transit switch ─ edge router ─ outside
package ovn

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
)

// Driver is the manager.
type Driver struct {
	site   site
	leaves *leaves.Leaves
	log    *zap.Logger
	// turn is held from a read of the northbound database to the write that rests on it.
	turn chan struct{}
	// listening has the names of the hosts' ports for which Probe awaits a frame.
	listening sync.Map
}

var _ interface {
	fabric.Networks
	fabric.Ports
	fabric.Segments
	fabric.Translations
	fabric.Namer
	fabric.Watcher
	fabric.Prober
	fabric.Auditor
	fabric.Examiner
	jobs.User
} = (*Driver)(nil)

// New checks the settings, and contacts nothing.
func New(s Settings, log *zap.Logger) (*Driver, error) {
	parsed, err := s.parse()
	switches, switchesErr := leaves.New(s.Switching, s.Accept, gatewayMAC)
	if err := errors.Join(err, switchesErr); err != nil {
		return nil, err
	}
	return &Driver{site: parsed, leaves: switches, log: log, turn: make(chan struct{}, 1)}, nil
}

// Traits implements fabric.Ports. OVN does not say who has asked for a lease, so it
// cannot tell a system from firmware.
func (d *Driver) Traits() fabric.Traits {
	return fabric.Traits{Enforcement: fabric.AtGateway, Isolates: true, Bonds: true, Tags: true, IPv6: true, PeerGroups: true}
}

// Resolvers implements fabric.Namer. OVN takes out the queries that it can answer,
// whichever server they are for, and has no resolver of its own for the rest.
func (d *Driver) Resolvers(fabric.Subnet) []netip.Addr { return d.site.resolvers }

// SegmentRange implements fabric.Segments.
func (d *Driver) SegmentRange() (first, last int) {
	return d.site.Switching.VLANs.First, d.site.Switching.VLANs.Last
}

// SegmentsInUse implements fabric.Segments.
func (d *Driver) SegmentsInUse(ctx context.Context) (map[int]bool, error) {
	ports, err := d.leaves.Ports(ctx)
	if err != nil {
		return nil, err
	}
	localnets, err := d.site.north.transact(ctx, d.site.selectLocalnets())
	if err != nil {
		return nil, err
	}
	used := ports.VLANs()
	for _, port := range localnets[0] {
		for _, vlan := range port.VLAN {
			used[vlan] = true
		}
	}
	return used, nil
}

// Watch implements fabric.Watcher.
func (d *Driver) Watch(ctx context.Context, forgot func()) { d.leaves.Watch(ctx, forgot) }

// UseJobs implements jobs.User.
func (d *Driver) UseJobs(manager string, t *jobs.Tracker) error { return d.leaves.UseJobs(manager, t) }

// Actions implements jobs.User.
func (d *Driver) Actions() []string { return d.leaves.Actions() }

// failed says what an error, if there is one, was about.
func failed(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
