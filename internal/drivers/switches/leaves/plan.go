package leaves

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
	"github.com/metalbus/metalbus/pkg/api"
)

// setting is where one switch port belongs.
type setting struct {
	api.Interface
	on *leaf
	to fabric.Access
}

// plan gives a setting for each port whose cable it can find, and an error for the rest.
// The members of an active-backup bond are plain ports to a switch: the host chooses.
func (l *Leaves) plan(w fabric.Wiring) ([]setting, error) {
	var settings []setting
	var problems []error
	hostPorts := map[*leaf][]string{}
	for _, link := range w.Links {
		for _, p := range link.Ports() {
			if p.SwitchPort == "" && len(link.Attachments) == 0 && !link.OnProvisioning && !p.Provisioning {
				continue // It counts as having no cable.
			}
			sw, err := l.switchOf(p)
			if p.SwitchPort == "" {
				err = errors.New("the back end does not say where its cable ends: set the port's local_link_connection")
			}
			if err != nil {
				problems = append(problems, failed("interface "+p.Name, err))
				continue
			}
			settings = append(settings, setting{Interface: p, on: sw, to: l.access(w.HostID, link, sw)})
			hostPorts[sw] = append(hostPorts[sw], p.SwitchPort)
		}
	}
	for i, s := range settings {
		settings[i].to.HostPorts = hostPorts[s.on]
	}
	return settings, errors.Join(problems...)
}

func (l *Leaves) access(hostID string, link fabric.Link, on *leaf) fabric.Access {
	to := fabric.Access{HostID: hostID}
	if len(link.Attachments) == 0 {
		if link.OnProvisioning {
			to.VLAN = on.provisioningVLAN
		}
		return to
	}
	to.Tagged, to.Gateways = map[int]string{}, map[int]fabric.Gateway{}
	for _, a := range link.Attachments {
		if a.Tagged {
			to.Tagged[a.Subnet.Segment] = a.Subnet.ID
		} else {
			to.VLAN, to.SubnetID = a.Subnet.Segment, a.Subnet.ID
		}
		to.Gateways[a.Subnet.Segment] = l.gateway(a.Subnet)
	}
	if link.Bonding == api.BondLACP && len(link.Others) > 0 {
		for _, p := range link.Ports() {
			to.Bond = append(to.Bond, p.SwitchPort)
		}
	}
	return to
}

func (l *Leaves) gateway(s fabric.Subnet) fabric.Gateway {
	g := fabric.Gateway{MAC: l.gatewayMAC(s), Addresses: []netip.Addr{s.Gateway}}
	if s.CIDR6.IsValid() {
		g.Addresses = append(g.Addresses, s.Gateway6(), fabric.LinkLocal(g.MAC))
	}
	return g
}

// Check refuses a wiring that the switches cannot carry. It contacts nothing.
func (l *Leaves) Check(w fabric.Wiring) error {
	if w.HostID == "" {
		return errors.New("the host has no ID")
	}
	type cable struct {
		on   *leaf
		port string
	}
	taken := map[cable]string{}
	settings, _ := l.plan(w) // Leave reports the others, once these have left.
	for _, s := range settings {
		if other, twice := taken[cable{s.on, s.SwitchPort}]; twice {
			return fmt.Errorf("interfaces %s and %s both name switch port %s", other, s.Name, s.SwitchPort)
		}
		taken[cable{s.on, s.SwitchPort}] = s.Name
	}
	for _, link := range w.Links {
		if err := l.checkLink(link); err != nil {
			return failed("interface "+link.Name, err)
		}
	}
	return nil
}

func (l *Leaves) checkLink(link fabric.Link) error {
	seen := map[int]bool{}
	for i, a := range link.Attachments {
		switch vlan := a.Subnet.Segment; {
		case !l.vlans.Has(vlan):
			return fmt.Errorf("VLAN %d is outside switching.vlans (%d to %d)", vlan, l.vlans.First, l.vlans.Last)
		case seen[vlan]:
			return fmt.Errorf("it is in VLAN %d twice", vlan)
		case !a.Tagged && link.Untagged() != &link.Attachments[i]:
			return errors.New("it has two untagged subnets")
		}
		seen[a.Subnet.Segment] = true
	}
	first, _ := l.switchOf(link.Interface)
	for _, p := range link.Others {
		if sw, _ := l.switchOf(p); link.Bonding == api.BondLACP && first != nil && sw != nil && sw != first {
			return fmt.Errorf("its cable ends in %s and that of %s in %s, but an LACP bond needs one switch: use the bond mode %s",
				first.label, p.Name, sw.label, api.BondActiveBackup)
		}
	}
	return nil
}
