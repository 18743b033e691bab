package leaves

import (
	"context"
	"errors"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Leave takes every port of a host out of the VLANs and bonds where it does not belong.
// One that fails does not keep the others from leaving.
func (l *Leaves) Leave(ctx context.Context, w fabric.Wiring) error {
	settings, err := l.plan(w)
	for _, s := range settings {
		err = errors.Join(err, s.failed(s.leave(ctx)))
	}
	return err
}

func (s setting) leave(ctx context.Context) error {
	if s.to.Isolated() {
		return s.set(ctx, s.to)
	}
	is, err := s.on.Port(ctx, s.SwitchPort)
	if err != nil {
		return err
	}
	if kept, whole := overlap(is, s.to); !whole {
		return s.set(ctx, kept)
	}
	return nil
}

// overlap gives what a port has now and is to keep, and whether that is all that it has.
// A lost stamp is no reason to cut a port off; Join puts it back.
func overlap(is fabric.SwitchPort, want fabric.Access) (kept fabric.Access, whole bool) {
	isolated := fabric.Access{HostID: want.HostID, HostPorts: want.HostPorts}
	if is.HostID != "" && is.HostID != want.HostID || !slices.Equal(sorted(is.Bond), sorted(want.Bond)) {
		return isolated, false
	}
	kept = isolated
	kept.Bond, kept.Gateways, kept.Tagged = want.Bond, want.Gateways, map[int]string{}
	if is.VLAN == want.VLAN && (is.HostID == "" || is.SubnetID == want.SubnetID) {
		kept.VLAN, kept.SubnetID = want.VLAN, want.SubnetID
	}
	for _, vlan := range is.Tagged {
		if id, stamp := want.Tagged[vlan], is.TaggedSubnets[vlan]; id != "" && (stamp == "" || stamp == id) {
			kept.Tagged[vlan] = id
		}
	}
	if kept.Isolated() {
		return isolated, false
	}
	return kept, kept.VLAN == is.VLAN && len(kept.Tagged) == len(is.Tagged)
}

func sorted(names []string) []string { return slices.Sorted(slices.Values(names)) }

// Join puts the ports of a host, which have left, on their subnets or on the
// provisioning network.
func (l *Leaves) Join(ctx context.Context, w fabric.Wiring) error {
	settings, err := l.plan(w)
	for _, s := range settings {
		// A bond is set with its first port.
		if err == nil && !s.to.Isolated() && (s.to.Bond == nil || s.to.Bond[0] == s.SwitchPort) {
			err = s.failed(s.set(ctx, s.to))
		}
	}
	return err
}

func (s setting) set(ctx context.Context, to fabric.Access) error {
	if to.Bond != nil {
		return s.on.SetPort(ctx, to.Bond[0], to)
	}
	return s.on.SetPort(ctx, s.SwitchPort, to)
}

func (s setting) failed(err error) error { return failed("interface "+s.Name+": "+s.on.label, err) }

// Sweep isolates the ports that are stamped for a host but are not in its wiring. It
// reads every port of every switch.
func (l *Leaves) Sweep(ctx context.Context, w fabric.Wiring) error {
	settings, _ := l.plan(w) // A port whose switch is not known has no place in the wiring.
	return l.eachPort(ctx, func(sw *leaf, port fabric.SwitchPort) error {
		if port.HostID != w.HostID || slices.ContainsFunc(settings, func(s setting) bool { return s.on == sw && s.SwitchPort == port.Name }) {
			return nil
		}
		return failed(sw.label, sw.SetPort(ctx, port.Name, fabric.Access{HostID: w.HostID}))
	})
}
