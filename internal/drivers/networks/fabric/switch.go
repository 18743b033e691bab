package fabric

import (
	"context"
	"net"
	"net/netip"
)

// Switch is one switch that hosts are cabled to. Calls may run at once.
type Switch interface {
	// Ports lists every port, whoever set it. A bond is listed as its members.
	Ports(ctx context.Context) ([]SwitchPort, error)
	// Port reads one port. It is an error if the switch has none of that name.
	Port(ctx context.Context, name string) (SwitchPort, error)
	// SetPort makes a host's port, with the rest of to.Bond, carry the given VLANs and
	// no other, and returns once that is in force. If a port was in another bond, the
	// members that are left over are isolated. It changes nothing that is right already,
	// and refuses a port that is stamped for another host or is plainly no host's.
	SetPort(ctx context.Context, name string, to Access) error
	// Unguarded says why the switch lets a host pose as its gateway or serve DHCP, and
	// what to do about it. It is empty if the switch prevents that.
	Unguarded(ctx context.Context) (why string, err error)
}

// Access is where a host's switch port belongs. With no VLAN at all it is isolated: it
// talks to nobody, not even to other isolated ports.
type Access struct {
	// HostID is the host on whose behalf the port is set.
	HostID string
	// HostPorts are all of that host's on this switch. A bond that the site has made is
	// the host's if it has no other member.
	HostPorts []string
	// Bond has all the ports of an LACP bond, first the one that SetPort is given.
	Bond []string

	// VLAN is that of untagged frames, or 0 if those are dropped.
	VLAN int
	// SubnetID is VLAN's subnet. It is empty on the provisioning network.
	SubnetID string
	// Tagged has the subnets whose frames carry a tag, by their VLANs.
	Tagged map[int]string
	// Gateways has, by VLAN, whom the host must not pose as.
	Gateways map[int]Gateway
}

// Isolated reports whether the port is in no VLAN.
func (a Access) Isolated() bool { return a.VLAN == 0 && len(a.Tagged) == 0 }

// OnSubnet reports whether the port is on any. Only then is it stamped, and only then
// does it reach other hosts' ports: a host on the provisioning network may run anything.
func (a Access) OnSubnet() bool { return a.VLAN != 0 && a.SubnetID != "" || len(a.Tagged) > 0 }

// Gateway is a subnet's router, as its hosts see it.
type Gateway struct {
	MAC       net.HardwareAddr
	Addresses []netip.Addr
}

// SwitchPort is a port as it is on the switch.
type SwitchPort struct {
	Name string
	// Bond has all the members of the bond that the port is in, in any order.
	Bond []string
	// VLAN is that of untagged frames, or 0.
	VLAN int
	// Tagged are the other VLANs that the port is set to carry. A link to another
	// switch or to the gateway only passes VLANs on, and lists none.
	Tagged []int
	// HostID, SubnetID and TaggedSubnets are the stamp. SubnetID goes with VLAN.
	HostID, SubnetID string
	TaggedSubnets    map[int]string
}
