// Package fabric is what networking and ip-discovery need of a network manager.
//
// Calls state a whole wanted result, are safe to repeat, mend whatever has
// drifted, and disturb no traffic when nothing has. When one returns, nothing
// of it is still in flight. Calls on different things may run at once. What a
// manager makes is stamped with the ID it was given, and it never removes or
// hands out what it finds under another stamp.
package fabric

import (
	"context"
	"net/netip"
	"strings"
	"time"

	"github.com/metalbus/metalbus/pkg/api"
)

// Networks builds networks and subnets. Every manager does this; the other
// interfaces are optional.
type Networks interface {
	EnsureNetwork(ctx context.Context, n Network) error
	// RemoveNetwork is called once its subnets, groups and translations are gone.
	RemoveNetwork(ctx context.Context, id string) error
	EnsureSubnet(ctx context.Context, s Subnet) error
	// RemoveSubnet is called once no host is wired to it.
	RemoveSubnet(ctx context.Context, s Subnet) error
}

// Ports puts hosts on networks.
type Ports interface {
	// Wire sets every port of one host. Ports leave their old networks before
	// any joins a new one, and a port's filter is in force before it joins.
	Wire(ctx context.Context, w Wiring) error
	// Traits says what the manager does at a port.
	Traits() Traits
}

// Segments is a manager whose subnets each need a number, such as a VLAN.
// Networking claims the number in the log and passes it in Subnet.Segment.
type Segments interface {
	// SegmentRange gives the numbers to use. Both are 0 if none is needed.
	SegmentRange() (first, last int)
	// SegmentsInUse gives those found on the equipment, whoever put them there.
	SegmentsInUse(ctx context.Context) (map[int]bool, error)
}

// Translations joins external addresses to networks.
type Translations interface {
	// EnsureTranslation replaces whatever the same ID did before.
	EnsureTranslation(ctx context.Context, t Translation) error
	// RemoveTranslation also drops the connections that were tracked for it.
	RemoveTranslation(ctx context.Context, id string) error
}

// Runner is a manager with work of its own, such as serving DHCP. Only the
// networking service starts it, before any other call. Until then a manager
// has touched nothing.
type Runner interface {
	// Start returns once the manager takes calls. It runs until ctx ends, and
	// then leaves traffic flowing; wait returns when it has stopped. taken is
	// called, and must succeed, before a host is told that a lease is its own.
	Start(ctx context.Context, taken func(context.Context, Lease) error) (wait func(), err error)
}

// Watcher is a manager, or a switch, that notices when equipment may have forgotten what it was told.
type Watcher interface {
	// Watch calls forgot once such equipment takes calls again. It watches until ctx ends.
	Watch(ctx context.Context, forgot func())
}

// Prober is a manager that can ask whether a host is using an address. That is
// the only sign of life on a subnet without DHCP.
type Prober interface {
	// Probe reports whether the port that is attached at the address answers now.
	Probe(ctx context.Context, s Subnet, address netip.Addr) (bool, error)
}

// Keeper is a manager that serves DHCP, which must go on while no port may be changed.
type Keeper interface {
	// Keep serves DHCP to the ports that are already where w has them. It changes
	// no port and no rule.
	Keep(ctx context.Context, w Wiring) error
}

// LeaseReader is a manager whose leases ip-discovery has to ask for.
type LeaseReader interface {
	Leases(ctx context.Context) ([]Lease, error)
}

// PacedLeaseReader is a LeaseReader whose reads are costly.
type PacedLeaseReader interface {
	LeaseReader
	// LeaseInterval is the least pause between ip-discovery's reads.
	LeaseInterval() time.Duration
}

// Namer is a manager that resolves each network's instances by name.
type Namer interface {
	// Resolvers gives what hosts are told to use on a subnet whose tenant has named none.
	Resolvers(s Subnet) []netip.Addr
}

// Auditor lists what carries a Metalbus stamp, for comparison with the log.
type Auditor interface {
	Audit(ctx context.Context) ([]Stamped, error)
}

// Network is a VirtualNetwork. ID is its uid.
type Network struct {
	ID   string
	CIDR netip.Prefix
	// CIDR6 is valid if the network has IPv6. Routed is true if the outside routes that
	// range to it; any other never leaves the network.
	CIDR6  netip.Prefix `json:",omitzero"`
	Routed bool         `json:",omitzero"`
	// Domain holds the names of its instances. Only a Namer is given one.
	Domain string `json:",omitzero"`
}

// Subnet is a Subnet. ID is its uid.
type Subnet struct {
	ID      string
	Network Network
	CIDR    netip.Prefix
	Gateway netip.Addr
	// CIDR6 is a /64 if the subnet has IPv6.
	CIDR6 netip.Prefix `json:",omitzero"`
	// DHCP also stands for router advertisements and DHCPv6.
	DHCP bool
	// DNS are the resolvers that hosts are told to use.
	DNS     []netip.Addr
	Segment int
	// Inherited is true if the operator has chosen Segment, so ports that carry no
	// stamp may be in it already.
	Inherited bool `json:",omitempty"`
}

// Address6 gives the IPv6 address that goes with an IPv4 address of the subnet: it is
// as far from the start of its range. It is not valid on a subnet without IPv6.
func (s Subnet) Address6(address netip.Addr) netip.Addr {
	if !s.CIDR6.IsValid() || !s.CIDR.Contains(address) {
		return netip.Addr{}
	}
	six, four, start := s.CIDR6.Addr().As16(), address.As4(), s.CIDR.Addr().As4()
	for i := range four {
		six[12+i] = four[i] ^ start[i]
	}
	return netip.AddrFrom16(six)
}

// Gateway6 is not valid on a subnet without IPv6.
func (s Subnet) Gateway6() netip.Addr { return s.Address6(s.Gateway) }

// Traits is what a manager does at a port.
type Traits struct {
	Enforcement Enforcement
	// Isolates is false if all networks are really one.
	Isolates bool
	// SiteAddresses is true if a DHCP server of the site's picks the addresses.
	SiteAddresses bool
	// HearsSystems is true if the manager can tell that an installed system runs: it
	// tells its DHCP requests from the firmware's, and probes subnets without DHCP.
	HearsSystems bool
	// KeepsConnections is true if RemoveTranslation cannot drop tracked connections.
	KeepsConnections bool
	// Bonds, Tags, IPv6 and PeerGroups are true if the manager takes links with a Bond,
	// attachments that are Tagged, a CIDR6, and rules with a Group.
	Bonds, Tags, IPv6, PeerGroups bool
	// MultiSwitchLACP is true if the ports of an LACP bond may be on different switches.
	MultiSwitchLACP bool
}

// Enforcement is where security groups apply.
type Enforcement string

// The values of Enforcement.
const (
	AtPort    Enforcement = "Port"
	AtGateway Enforcement = "Gateway"
	// AtEdge filters what enters or leaves a subnet, as AtGateway does, but tracks no connections.
	AtEdge  Enforcement = "Edge"
	Nowhere Enforcement = "None"
)

// Translation with a valid Target forwards External to it, and gives its
// outbound traffic that source. Without one it is the network's NAT gateway.
// ID is the uid of the ExternalIPAttachment or NATGateway.
type Translation struct {
	ID       string
	Network  Network
	External netip.Addr
	Target   netip.Addr
}

// Lease is an address that a port has taken, as the DHCP server tells it:
// ip-discovery checks the text.
type Lease struct {
	MAC     string `json:"mac"`
	Address string `json:"address"`
	// Handover is the wiring in which it was taken, if the manager knows.
	Handover api.Handover `json:"handover,omitzero"`
	// Mark changes each time the lease is taken again, where Handover is not known.
	Mark string `json:"mark,omitempty"`
	// Subnet is set, to a subnet's ID, by a server that keeps the address for the
	// MAC as long as that subnet lasts. It is the port's whenever the port is on
	// that subnet, and at no other time.
	Subnet string `json:"subnet,omitempty"`
	// Firmware is true if it was not a system on the host's disk that asked.
	Firmware bool `json:"firmware,omitempty"`
	// Boot is the serial of the instance's boot when the lease was recorded. No
	// manager sets it.
	Boot int64 `json:"boot,omitempty"`
}

// Lasting is true of a lease that looks the same however often it is taken: a
// reservation, or one whose mark begins with the expiry 0, which means never.
func (l Lease) Lasting() bool {
	expiry, _, _ := strings.Cut(l.Mark, " ")
	return l.Subnet != "" || expiry == "0"
}

// IsFirmwareClass reports whether a DHCP vendor class is that of a network boot.
func IsFirmwareClass(class string) bool {
	return strings.HasPrefix(class, "PXEClient") || strings.HasPrefix(class, "HTTPClient")
}

// Stamped is something of Metalbus's that a manager found.
type Stamped struct {
	// Kind is network, subnet, group, translation or port.
	Kind string
	// ID is the stamp. A port has that of its subnet.
	ID string
	// Where tells the operator how to find it.
	Where string
	// External is the address that a translation holds. Of several things with
	// one translation's stamp, at least one gives it. A Routed network gives the first
	// address of its CIDR6.
	External netip.Addr
}
