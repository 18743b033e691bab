package linux

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/internal/drivers/switches/leaves"
)

// A stamp, which holds a host's name or a digest for each of a bond's ports, has room for this much.
const (
	maxHostname  = 128
	maxBondPorts = 16
)

func checkNetwork(n fabric.Network) error { return cmp.Or(n.Check(), checkID(n.ID)) }

func (s Settings) checkSubnet(subnet fabric.Subnet) error {
	if s.Switching != nil && !s.Switching.VLANs.Has(subnet.Segment) {
		return fmt.Errorf("VLAN %d is outside switching.vlans (%d to %d)", subnet.Segment, s.Switching.VLANs.First, s.Switching.VLANs.Last)
	}
	return cmp.Or(subnet.Check(), checkID(subnet.ID), checkID(subnet.Network.ID))
}

// checkWiring leaves to the panel whether the cables and switches can carry it.
func checkWiring(w fabric.Wiring) error {
	if w.HostID == "" {
		return errors.New("the host has no ID")
	}
	return w.Check(func(l fabric.Link, a fabric.Attachment) error {
		switch {
		case len(l.Others) >= maxBondPorts:
			return fmt.Errorf("a bond has at most %d ports", maxBondPorts)
		case len(a.Hostname) > maxHostname:
			return fmt.Errorf("the host name is longer than %d bytes", maxHostname)
		}
		return cmp.Or(checkID(a.Subnet.ID), checkID(a.Subnet.Network.ID))
	})
}

// places identify where a link's cables end.
func (s Settings) places(l fabric.Link) (digests []string) {
	if s.Switching == nil {
		return []string{digest(l.SwitchPort)}
	}
	for _, p := range l.Ports() {
		digests = append(digests, digest(leaves.Place(p)))
	}
	return digests
}

func (s Settings) checkTranslation(t fabric.Translation) error {
	if s.Uplink == "" {
		return errors.New("external addresses need the setting uplink")
	}
	return cmp.Or(t.Check(), checkID(t.ID), checkID(t.Network.ID))
}
