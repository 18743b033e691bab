// Package leaves sets hosts' ports on a rack's switches, for the managers in which a
// subnet is a VLAN.
//
// A manager's Wire calls Check and Leave, then Sweep if the host may have had other
// ports, readies its gateway, and calls Join.
package leaves

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/internal/drivers/jobs"
	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// Leaves are the switches that hosts are cabled to. Calls may run at once.
type Leaves struct {
	vlans      fabric.VLANRange
	gatewayMAC func(fabric.Subnet) net.HardwareAddr
	all        []*leaf
	byKey      map[string]*leaf
}

type leaf struct {
	fabric.Switch
	label            string
	provisioningVLAN int
}

// New checks the settings, and contacts nothing. gatewayMAC gives that of a subnet's
// router, whose link-local address must be the one that follows from it (EUI-64).
func New(s Settings, accept fabric.Accept, gatewayMAC func(fabric.Subnet) net.HardwareAddr) (*Leaves, error) {
	if err := errors.Join(s.problems(accept)...); err != nil {
		return nil, err
	}
	l := &Leaves{vlans: s.VLANs, gatewayMAC: gatewayMAC, byKey: map[string]*leaf{}}
	for i, one := range s.Switches {
		driver, err := one.driver()
		if err != nil {
			return nil, fmt.Errorf("switching.switches[%d].%w", i, err)
		}
		sw := &leaf{Switch: driver, label: "switch " + cmp.Or(one.Name, one.ID), provisioningVLAN: cmp.Or(one.ProvisioningVLAN, s.ProvisioningVLAN)}
		l.all = append(l.all, sw)
		for _, key := range switchKeys(one.ID, one.Name) {
			l.byKey[key] = sw
		}
	}
	return l, nil
}

// Place identifies where a port's cable ends. Managers store it, so it must not change.
func Place(p api.Interface) string {
	return fmt.Sprintf("%q %q", switchKeys(p.SwitchID, p.SwitchName), p.SwitchPort)
}

// switchOf never guesses: the same port of another switch is another host's.
func (l *Leaves) switchOf(p api.Interface) (*leaf, error) {
	var found *leaf
	for _, key := range switchKeys(p.SwitchID, p.SwitchName) {
		sw := l.byKey[key]
		if found != nil && sw != nil && sw != found {
			return nil, fmt.Errorf("its switch id means %s, but its switch name means %s: mend its local_link_connection", found.label, sw.label)
		}
		found = cmp.Or(found, sw)
	}
	if found == nil {
		return nil, fmt.Errorf("no switch has id %q or name %q: add it to switching.switches", p.SwitchID, p.SwitchName)
	}
	return found, nil
}

// Examine has a finding for each switch that lets a host pose as its gateway or serve
// DHCP. It launches no job, and fails unless every switch that it asks answers.
func (l *Leaves) Examine(ctx context.Context) (findings []events.Finding, err error) {
	for _, sw := range l.all {
		advice, failure := sw.Unguarded(ctx)
		if advice != "" {
			findings = append(findings, events.Finding{
				Subject: sw.label, Reason: "SwitchUnguarded", Severity: events.SeverityWarning,
				Problem: "a host can pose as its gateway, serve DHCP and nest VLAN tags, towards the other hosts of its subnet", Advice: advice,
			})
		}
		err = errors.Join(err, failed(sw.label, failure))
	}
	return findings, err
}

// Watch implements fabric.Watcher.
func (l *Leaves) Watch(ctx context.Context, forgot func()) {
	var watching sync.WaitGroup
	for _, sw := range l.all {
		if watcher, ok := sw.Switch.(fabric.Watcher); ok {
			watching.Go(func() { watcher.Watch(ctx, forgot) })
		}
	}
	watching.Wait()
}

var _ jobs.User = (*Leaves)(nil)

// UseJobs implements jobs.User.
func (l *Leaves) UseJobs(manager string, t *jobs.Tracker) error {
	for _, sw := range l.all {
		if user, ok := sw.Switch.(jobs.User); ok {
			if err := user.UseJobs(manager, t); err != nil {
				return failed(sw.label, err)
			}
		}
	}
	return nil
}

// Actions implements jobs.User.
func (l *Leaves) Actions() []string {
	for _, sw := range l.all {
		if user, ok := sw.Switch.(jobs.User); ok {
			return user.Actions() // every such switch has the same
		}
	}
	return nil
}

// failed says what an error, if there is one, was about.
func failed(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
