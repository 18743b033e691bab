//go:build linux

package linux

import (
	"context"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
	"github.com/metalbus/metalbus/internal/drivers/switches/ovs"
)

// connect joins the subnet's bridge to its VLAN. The link is a veth and not an
// internal port, which would not outlive a restart of Open vSwitch.
func (s *switchPanel) connect(ctx context.Context, subnet fabric.Subnet) error {
	onTrunk, _ := trunkNames(subnet.ID)
	claimed, linked, err := s.trunkState(ctx, subnet)
	if err == nil && (!claimed || !linked) {
		s.claiming.Lock()
		defer s.claiming.Unlock()
		claimed, linked, err = s.trunkState(ctx, subnet)
	}
	if err == nil && !claimed {
		err = s.checkVLAN(ctx, subnet)
	}
	if err == nil && !linked {
		// Open vSwitch may go on listening to a link that was replaced under its name.
		err = failed("trunk bridge", s.trunk.Disconnect(ctx, onTrunk, subnet.ID))
	}
	if err != nil {
		return err
	}
	if err := s.locked(func() error { return s.ensureTrunkLink(subnet) }); err != nil {
		return err
	}
	return failed("trunk bridge", s.trunk.Connect(ctx, onTrunk, subnet.Segment, subnet.ID))
}

// trunkState says whether the subnet has its VLAN on the trunk bridge, and its link to there.
func (s *switchPanel) trunkState(ctx context.Context, subnet fabric.Subnet) (claimed, linked bool, err error) {
	onTrunk, onBridge := trunkNames(subnet.ID)
	port, err := s.trunk.Port(ctx, onTrunk)
	if err := unless(err, ovs.ErrNoPort); err != nil {
		return false, false, failed("trunk bridge", err)
	}
	err = s.locked(func() error {
		n, _, err := s.bridgeOf(subnet)
		if err != nil {
			return err
		}
		link, err := n.find(onBridge)
		linked = link != nil
		return err
	})
	return port.VLAN == subnet.Segment && port.SubnetID == subnet.ID, linked, err
}

func (s *switchPanel) checkVLAN(ctx context.Context, subnet fabric.Subnet) error {
	ports, err := s.allPorts(ctx)
	if err != nil {
		return fmt.Errorf("check that VLAN %d is free: %w", subnet.Segment, err)
	}
	// The subnet's own port may have lost its stamp.
	onTrunk, _ := trunkNames(subnet.ID)
	return slices.DeleteFunc(ports, func(p leaves.Port) bool { return p.Name == onTrunk }).CheckFree(subnet)
}

func (s *switchPanel) ensureTrunkLink(subnet fabric.Subnet) error {
	n, bridge, err := s.bridgeOf(subnet)
	if err != nil {
		return err
	}
	mac := ownMAC("trunk " + subnet.ID)
	link := outward{stamp: subnetAlias + subnet.ID, outerMAC: mac, innerMAC: mac}
	link.outer, link.inner = trunkNames(subnet.ID)
	_, inner, err := s.ensureOutward(n, link)
	if err != nil {
		return err
	}
	if err := n.ns.FillInChecksums(link.inner); err != nil {
		return failed("turn off checksum offload on "+link.inner, err)
	}
	return n.bringUp(inner, linkState{alias: link.stamp, master: bridge.Attrs().Index})
}

// disconnect leaves alone a host's port that a forced deletion left in the
// VLAN. Its stamp keeps the VLAN from being given out again.
func (s *switchPanel) disconnect(ctx context.Context, subnet fabric.Subnet) error {
	onTrunk, _ := trunkNames(subnet.ID)
	if err := s.trunk.Disconnect(ctx, onTrunk, subnet.ID); err != nil {
		return failed("trunk bridge", err)
	}
	return s.locked(func() error { return s.removeOutward(onTrunk, subnetAlias+subnet.ID) })
}
